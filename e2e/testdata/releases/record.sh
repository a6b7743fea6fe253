#!/bin/bash
# Has a released build write a database, then saves a dump of it and the build's answers. See README.md.
set -euo pipefail
shop=$1 schema=$2
export LISTEN_ADDR=127.0.0.1:${PORT:-8080} LOCK_STRATEGY=pg-lease RESERVATION_TTL=876000h
out=$(dirname "$0")/schema-$schema
sql() { psql "$DATABASE_URL" -XqAt -v ON_ERROR_STOP=1 -c "$1"; }
call() { curl -sS --fail-with-body -X "$1" "http://$LISTEN_ADDR$2" ${3:+--data-binary "$3"} ${4:+-H "Idempotency-Key: $4"}; }

# keyed sends a request with a key, and keeps it to be sent again after the dump.
repeats=$(mktemp)
keyed() { printf '%s\t%s\t%s\0' "$@" >>"$repeats" && call POST "$@"; }
order() { keyed /v1/orders "{\"customer_id\":\"$2\",\"items\":$3${4:-}}" "$1" | jq -r .id; }
expire() {
	sql "UPDATE orders SET expires_at = now() WHERE id = '$1'"
	until [ "$(sql "SELECT status FROM orders WHERE id = '$1'")" = expired ]; do sleep 0.1; done
}
paid() { id=$(order "$@") && keyed "/v1/orders/$id/confirm" '{}' "pay-$1" >/dev/null && echo "$id"; }

# With the publishers' lock taken, the events of later writes stay queued.
stop_publishing() {
	PGAPPNAME=publisher sql "SELECT pg_advisory_lock(hashtextextended('publisher', tableoid::bigint)), pg_sleep(60) FROM event_index_end" 2>/dev/null &
	until [ "$(sql "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'publisher' AND wait_event = 'PgSleep'")" = 1 ]; do sleep 0.1; done
}

write_0001() {
	call POST /v1/products '{"sku":"mug","name":"Blue mug","stock":10,"limit_per_customer":2}'
	call POST /v1/products '{"sku":"größe/L","name":"It'\''s \"large\"","stock":20}'
	keyed /v1/products/mug/restock '{"quantity":5}' delivery
	keyed /v1/products/mug/decrement '{"quantity":2}' breakage
	cart='[{"sku":"mug","quantity":1},{"sku":"größe/L","quantity":2}]'
	call POST "/v1/orders/$(order paid ann "$cart")/confirm"
	call POST "/v1/orders/$(order dropped ann "$cart")/cancel"
	expire "$(order lapsed ann "$cart")"
	order open ann "$cart"
}

write_0006() {
	call POST /v1/imports $'sku,stock,name,limit_per_customer,limit_group\nshoe-41,10,Shoe,2,shoe\nshoe-42,10,Shoe,2,shoe\n'
	call POST /v1/products '{"sku":"later","stock":3,"opens_at":"2120-01-01T09:00:00Z","closes_at":"2120-01-02T09:00:00Z"}'
	call POST /v1/products '{"sku":"withdrawn","stock":3}'
	call PATCH /v1/products/withdrawn '{"on_sale":false}'
	keyed /v1/products/shoe-41/adjust '{"change":-1,"reason":"counted","reference":"count-1"}' count
	shoes='[{"sku":"shoe-41","quantity":1},{"sku":"shoe-42","quantity":1}]'
	id=$(order returned bo "$shoes" ',"reference":"cart-1"')
	call POST "/v1/orders/$id/confirm"
	keyed "/v1/orders/$id/returns" '{"items":[{"sku":"shoe-41","quantity":1}],"reason":"too small"}' return-1
	keyed "/v1/orders/$id/returns" '{"items":[{"sku":"shoe-42","quantity":1}],"restock":false}' return-2
	id=$(order revived cy "$shoes") && expire "$id"
	call POST "/v1/orders/$id/confirm" '{"revive":true}'
	id=$(order cancelled-late di "$shoes") && expire "$id"
	call POST "/v1/orders/$id/cancel"
	call POST /v1/keys/closed/close
	call GET /v1/events

	stop_publishing
	id=$(order extended ed "$shoes" ',"ttl_seconds":60')
	call POST "/v1/orders/$id/extend" '{"ttl_seconds":1000000000}'
}

write_0011() {
	keyed /v1/imports $'sku,stock,limit_per_customer\ncap,40,5\n"odd,""change"":-7}",9,\ngone,4,' catalog
	caps='[{"sku":"cap","quantity":3}]' cap='"items":[{"sku":"cap","quantity":1}]'
	id=$(call POST /v1/orders "{\"customer_id\":\"fay\",\"items\":$caps}" | jq -r .id)
	call POST "/v1/orders/$id/confirm"
	call POST "/v1/orders/$id/ship"
	"$shop" prune --before "$(date -u +%FT%T.%NZ)" --yes
	call DELETE /v1/products/gone

	cart='[{"sku":"cap","quantity":2},{"sku":"odd,\"change\":-7}","quantity":1}]'
	keyed "/v1/orders/$(paid shipped gil "$cart")/ship" '{}' ship-1
	id=$(paid returned-before hal "$caps")
	keyed "/v1/orders/$id/returns" "{$cap}" return-before
	call POST "/v1/orders/$id/ship"
	id=$(paid returned-after ida "$caps")
	call POST "/v1/orders/$id/ship"
	keyed "/v1/orders/$id/returns" "{$cap,\"restock\":false,\"reason\":\"torn\"}" return-after
	keyed "/v1/orders/$(paid all-returned jo "$caps")/returns" "{\"items\":$caps}" return-all
	keyed "/v1/orders/$(paid refunded kit "$caps")/cancel" '{"if_status":"confirmed"}' refund
	id=$(order changed lou "$cart")
	call PUT "/v1/orders/$id/items" '{"items":[{"sku":"cap","quantity":1},{"sku":"odd,\"change\":-7}","quantity":1}]}'
	expire "$(order left mo "$caps")"

	on_hand=$(call GET /v1/products/cap | jq .on_hand)
	keyed /v1/products/cap/adjust "{\"change\":-1,\"expected_on_hand\":$on_hand}" broken-cap
	available=$(call GET /v1/products/cap | jq .available)
	keyed /v1/products/cap/adjust "{\"available\":$available,\"expected_available\":$available}" free-caps
	call POST /v1/products/cap/adjust "{\"on_hand\":$on_hand,\"expected_on_hand\":$((on_hand - 1))}" shelf-count
	call GET /v1/events

	stop_publishing
	paid to-pack ned "$caps"
}

# save writes one request and its answer as a line of JSON. pages saves a whole list, three at a time.
save() {
	answer=$(call "$@")
	jq -c --arg method "$1" --arg path "$2" --arg body "${3:-}" --arg key "${4:-}" \
		'{$method, $path, $body, $key, answer: .} | del(.body, .key | select(. == ""))' <<<"$answer" >>"$out.jsonl"
}
pages() {
	save GET "$1limit=3"
	while cursor=$(jq -er 'select(.events != []) | .next_cursor' <<<"$answer"); do save GET "$1limit=3&cursor=$cursor"; done
}

"$shop" serve &
instance=$!
trap 'kill "$instance"; rm "$repeats"; wait' EXIT
until call GET /readyz >/dev/null 2>&1; do sleep 0.1; done
"write_$schema" >/dev/null

# Without the schema's name, psql's commands and the session's settings, the dump restores into any schema.
pg_dump "$DATABASE_URL" --no-owner --no-privileges --rows-per-insert 100 |
	sed -E '/^(--|\\|SET |SELECT pg_catalog.set_config|$)/d; s/\bpublic\.//g' >"$out.sql"
sql "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'publisher'" >/dev/null

: >"$out.jsonl"
pages '/v1/products?'
pages '/v1/orders?'
pages '/v1/orders?customer_id=ann&sku=mug&'
if [ "$schema" != 0001 ]; then
	pages '/v1/events?'
	pages '/v1/events?sku=mug&'
	[ "$schema" = 0006 ] || save GET /v1/products/cap/books
	for sku in mug shoe-41 shoe-42; do save GET "/v1/products/$sku/books"; done
	for key in closed paid delivery; do save POST "/v1/keys/$key/close"; done
fi
while IFS=$'\t' read -r -d '' path body key; do save POST "$path" "$body" "$key"; done <"$repeats"
