# Prometheus alert rules for shop. List this file under rule_files. The rules assume one Prometheus job for each
# deployment of shop.
# alerts_test.yaml tests each rule: promtool test rules deploy/alerts_test.yaml
# A rate needs two samples. A window of 150s contains two at any scrape interval up to a minute, even if one is late.
groups:
  - name: shop
    rules:
      # The rule looks for the absence of a ready instance, so that it also fires when the instances have exited or
      # are still starting, and so export no shop_ready.
      - alert: ShopUnready
        expr: max by (job) (max_over_time(shop_info[1d])) unless max by (job) (shop_ready) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No instance is ready, so nothing is sold.
          description: If the instances are running, /readyz names the failing server. Their log has the cause.

      - alert: ShopBusy
        expr: |
          sum by (job) (rate(shop_requests_total{outcome="busy"}[150s]))
            / sum by (job) (rate(shop_requests_total[150s])) > 0.01
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are refused as busy."
          description: Either the queues are full (see shop_waiting_requests), or a product's lock or row is stuck.

      # "for" is 30 s longer than the rate's window, so failures that last less than that do not fire the alert.
      - alert: ShopFailing
        expr: sum by (job) (rate(shop_requests_total{outcome=~"unavailable|outcome_unknown"}[150s])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: Requests keep failing.
          description: PostgreSQL or the lock server is not working. /readyz names the server, and the log has the cause.

      # The rule checks the age and not the count, because a busy shop always has a few reservations that are briefly
      # overdue.
      - alert: ShopReservationsOverdue
        expr: max by (job) (shop_oldest_overdue_seconds) > 60
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A reservation should have expired {{ $value | humanizeDuration }} ago.
          description: >-
            Its units cannot be sold until it expires. If shop_leader sums to 0, there is no leader, so check the server
            that LEADER_STRATEGY uses. Otherwise a product's lock or row is stuck.

      - alert: ShopCannotReadOrders
        expr: shop_info unless on (job, instance) shop_overdue_reservations
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot count the overdue reservations."
          description: Its reads from PostgreSQL fail or time out.

      - alert: ShopFenceSteppedIn
        expr: |
          sum by (job) (increase(shop_fence_refusals_total[10m])) > 0
            or sum by (job) (increase(shop_fence_fallbacks_total[10m])) > 0
            or sum by (job) (increase(shop_token_resets_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: The lock failed to provide mutual exclusion, and the fencing check had to act.
          description: >-
            Nothing was oversold. An instance stalled past LOCK_TTL, the lock server failed over,
            or instances differ in LOCK_STRATEGY or LOCK_PREFIX.

      - alert: ShopCanOversell
        expr: shop_fencing == 0 or on (job, instance) shop_info{strategy=~"none|local"}
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} runs with settings that can oversell."
          description: Restart it with a safe LOCK_STRATEGY, and without FENCING=false.
