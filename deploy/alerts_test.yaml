# promtool test rules deploy/alerts_test.yaml
# Samples are a minute apart: 0+60x9 is 0, 60, ... 540, and 0x9 is ten zeros.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a sale that sells out, with a few busy answers and prompt expiry, is healthy
    interval: 1m
    input_series:
      - { series: 'shop_requests_total{job="shop",instance="a",outcome="ok"}', values: 0+600x9 }
      - { series: 'shop_requests_total{job="shop",instance="a",outcome="sold_out"}', values: 0+6000x9 }
      - { series: 'shop_requests_total{job="shop",instance="a",outcome="busy"}', values: 0+6x9 }
      - { series: 'shop_requests_total{job="shop",instance="a",outcome="unavailable"}', values: 0x9 }
      - { series: 'shop_overdue_reservations{job="shop",instance="a"}', values: 40x9 }
      - { series: 'shop_oldest_overdue_seconds{job="shop",instance="a"}', values: 0.3x9 }
      - { series: 'shop_fence_refusals_total{job="shop",instance="a",stage="write"}', values: 7x9 }
      - { series: 'shop_fencing{job="shop",instance="a"}', values: 1x9 }
      - { series: 'shop_ready{job="shop",instance="a"}', values: 1x9 }
      - { series: 'shop_info{job="shop",instance="a",strategy="redis"}', values: 1x9 }
    promql_expr_test:
      - { expr: "count_over_time(ALERTS[10m])", eval_time: 9m, exp_samples: [] }

  - name: one request in ten is refused as busy, for five minutes
    interval: 1m
    input_series:
      - { series: 'shop_requests_total{job="shop",instance="a",outcome="ok"}', values: 0+540x9 }
      - { series: 'shop_requests_total{job="shop",instance="b",outcome="busy"}', values: 0+60x5 300x3 }
    alert_rule_test:
      - alertname: ShopBusy
        eval_time: 4m
        exp_alerts:
          - exp_labels: { job: shop, severity: warning }
            exp_annotations:
              summary: 10% of requests are refused as busy.
              description: Either the queues are full (see shop_waiting_requests), or a product's lock or row is stuck.
      - { alertname: ShopBusy, eval_time: 8m, exp_alerts: [] }

  # A real scrape never coincides with an evaluation, so these samples come 30s before each one. "_" means no sample.
  - name: lasting failures raise an alert, and the brief failures of a failover do not
    interval: 30s
    input_series:
      - { series: 'shop_requests_total{job="down",outcome="unavailable"}', values: _ 0 _ 60 _ 120 _ 180 _ 240 _ 300 }
      - { series: 'shop_requests_total{job="unsure",outcome="outcome_unknown"}', values: _ 0 _ 1 _ 2 _ 3 _ 4 _ 5 }
      - { series: 'shop_requests_total{job="failover",outcome="unavailable"}', values: _ 0 _ 40 _ 90 _ 90 _ 90 _ 90 }
      - { series: 'shop_requests_total{job="crowded",outcome="busy"}', values: _ 0 _ 60 _ 120 _ 180 _ 240 _ 300 }
    promql_expr_test:
      - expr: count by (job, alertname) (count_over_time(ALERTS{alertstate="firing"}[10m]))
        eval_time: 6m
        exp_samples:
          - { labels: '{job="down",alertname="ShopFailing"}', value: 1 }
          - { labels: '{job="unsure",alertname="ShopFailing"}', value: 1 }
          - { labels: '{job="crowded",alertname="ShopBusy"}', value: 1 }

  - name: the alert fires if all instances are unready or gone, but not if one is ready or the outage is brief
    interval: 1m
    input_series:
      - { series: 'shop_info{job="unready",instance="a"}', values: 1x6 }
      - { series: 'shop_ready{job="unready",instance="a"}', values: 1 0x5 }
      - { series: 'shop_ready{job="unready",instance="b"}', values: 1 0x5 }
      - { series: 'shop_info{job="gone",instance="a"}', values: 1 stale }
      - { series: 'shop_ready{job="gone",instance="a"}', values: 1 stale }
      - { series: 'shop_info{job="one-ready",instance="a"}', values: 1x6 }
      - { series: 'shop_ready{job="one-ready",instance="a"}', values: 0x6 }
      - { series: 'shop_ready{job="one-ready",instance="b"}', values: 1x6 }
      - { series: 'shop_info{job="failover",instance="a"}', values: 1x6 }
      - { series: 'shop_ready{job="failover",instance="a"}', values: 1 0 1x4 }
    promql_expr_test:
      - expr: count by (job) (count_over_time(ALERTS{alertname="ShopUnready",alertstate="firing"}[10m]))
        eval_time: 4m
        exp_samples: [{ labels: '{job="unready"}', value: 1 }, { labels: '{job="gone"}', value: 1 }]

  - name: expiry stops, and two instances that see it raise one alert
    interval: 1m
    input_series:
      - { series: 'shop_oldest_overdue_seconds{job="shop",instance="a"}', values: 0+60x4 0 }
      - { series: 'shop_oldest_overdue_seconds{job="shop",instance="b"}', values: 0+60x4 0 }
    alert_rule_test:
      - { alertname: ShopReservationsOverdue, eval_time: 2m, exp_alerts: [] }
      - alertname: ShopReservationsOverdue
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: shop, severity: critical }
            exp_annotations:
              summary: A reservation should have expired 3m 0s ago.
              description: >-
                Its units cannot be sold until it expires. If shop_leader sums to 0, there is no leader, so check the
                server that LEADER_STRATEGY uses. Otherwise a product's lock or row is stuck.
      - { alertname: ShopReservationsOverdue, eval_time: 5m, exp_alerts: [] }

  - name: one instance of two cannot read the orders
    interval: 1m
    input_series:
      - { series: 'shop_info{job="shop",instance="a",strategy="redis"}', values: 1x5 }
      - { series: 'shop_info{job="shop",instance="b",strategy="redis"}', values: 1x5 }
      - { series: 'shop_overdue_reservations{job="shop",instance="a"}', values: 0x5 }
      - { series: 'shop_overdue_reservations{job="shop",instance="b"}', values: 0 stale }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShopCannotReadOrders",alertstate="firing"})
        eval_time: 3m
        exp_samples: [{ labels: '{instance="b"}', value: 1 }]

  - name: a single refusal, fallback or token reset raises an alert, which ends ten minutes later
    interval: 1m
    input_series:
      - { series: 'shop_fence_refusals_total{job="refusal",stage="write"}', values: 0 0 1x12 }
      - { series: 'shop_fence_fallbacks_total{job="fallback"}', values: 0 0 1x12 }
      - { series: 'shop_token_resets_total{job="reset"}', values: 0 0 1x12 }
      - { series: 'shop_fence_refusals_total{job="restarted",stage="write"}', values: 5 5 0x12 }
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="ShopFenceSteppedIn",alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - { labels: '{job="refusal"}', value: 1 }
          - { labels: '{job="fallback"}', value: 1 }
          - { labels: '{job="reset"}', value: 1 }
    alert_rule_test:
      - { alertname: ShopFenceSteppedIn, eval_time: 13m, exp_alerts: [] }

  - name: fencing is off on one instance, and another has no lock
    interval: 1m
    input_series:
      - { series: 'shop_fencing{job="shop",instance="a"}', values: "0" }
      - { series: 'shop_info{job="shop",instance="a",strategy="redis"}', values: "1" }
      - { series: 'shop_fencing{job="shop",instance="b"}', values: "1" }
      - { series: 'shop_info{job="shop",instance="b",strategy="none"}', values: "1" }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="ShopCanOversell",alertstate="firing"})
        eval_time: 0m
        exp_samples: [{ labels: '{instance="a"}', value: 1 }, { labels: '{instance="b"}', value: 1 }]
