# Prometheus alert rules for shop. Name this file under rule_files. A job is taken to be one deployment.
# alerts_test.yaml has a case for each rule: promtool test rules deploy/alerts_test.yaml
groups:
  - name: shop
    rules:
      - alert: ShopBusy
        expr: |
          sum by (job) (rate(shop_requests_total{outcome="busy"}[2m]))
            / sum by (job) (rate(shop_requests_total[2m])) > 0.01
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are told busy."
          description: Either the queues are full (see shop_waiting_requests), or a product's lock or row is stuck.

      - alert: ShopFailing
        expr: sum by (job) (rate(shop_requests_total{outcome=~"unavailable|outcome_unknown"}[1m])) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Requests keep failing.
          description: PostgreSQL or the lock server is not working. /readyz names the server, and the log has the cause.

      # By age and not by count, since in a busy shop a few reservations are always a moment overdue.
      - alert: ShopReservationsOverdue
        expr: max by (job) (shop_oldest_overdue_seconds) > 60
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A reservation should have expired {{ $value | humanizeDuration }} ago.
          description: Its units are off sale. If shop_leader sums to 0, check the server of LEADER_STRATEGY. Otherwise a product is stuck.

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
          summary: The lock did not keep writers apart, and the fence had to.
          description: >-
            Nothing was oversold. An instance stalled past LOCK_TTL, the lock server failed over,
            or instances differ in LOCK_STRATEGY or LOCK_PREFIX.

      - alert: ShopCanOversell
        expr: shop_fencing == 0 or on (job, instance) shop_info{strategy=~"none|local"}
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} runs with settings that can oversell."
          description: Restart it with a safe LOCK_STRATEGY, and without FENCING=false.
