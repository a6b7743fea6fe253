openapi: 3.0.3
info:
  title: shop
  version: "1"
  description: >-
    An inventory and order service that does not oversell. Except for an import, a body is at most
    64 KiB and is read as JSON whatever its Content-Type. Tokens are needed if the instance has API_TOKEN and ADMIN_TOKEN.


    Answers may gain fields, and problems may gain codes. Ignore a field that you do not know, and handle
    a code that you do not know by its HTTP status. x-extensible-enum lists the values of this release.
    Requests are strict: an unknown field is refused, and so is an empty filter. Every GET route also takes HEAD.


    An instance has at most 64 MiB of bodies and answers in flight. Past that, lists, large bodies and
    bodies that have stalled get 503 busy, and an answer that is not being read loses its connection.


    Every answer to a request that is valid HTTP has X-Request-Id, which is the request's own if that is at most 128 printable ASCII characters. The log has it for every 5xx.
  license: { name: MIT }
security: [{ token: [] }, {}]
paths:
  /v1/products:
    post:
      operationId: createProduct
      summary: Create a product (admin token)
      parameters: [{ $ref: "#/components/parameters/key" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [sku, stock]
              properties:
                sku: { $ref: "#/components/schemas/Identifier" }
                name: { type: string, maxLength: 512 }
                stock: { $ref: "#/components/schemas/Units" }
                limit_per_customer: { $ref: "#/components/schemas/Limit" }
                limit_group: { $ref: "#/components/schemas/LimitGroup" }
                on_sale: { $ref: "#/components/schemas/OnSale" }
                opens_at: { $ref: "#/components/schemas/Bound" }
                closes_at: { $ref: "#/components/schemas/Bound" }
      responses:
        "201": { $ref: "#/components/responses/Product" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "409": { $ref: "#/components/responses/Conflict" }
        "408": { $ref: "#/components/responses/Invalid" }
        "412": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/Invalid" }
        "415": { $ref: "#/components/responses/Invalid" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "500": { $ref: "#/components/responses/Rejected" }
        "503": { $ref: "#/components/responses/NotNow" }
        "504": { $ref: "#/components/responses/Unknown" }
    get:
      operationId: listProducts
      summary: List products, by SKU in byte order
      parameters:
        - name: sku
          in: query
          description: Only these. Unknown ones are left out.
          schema: { type: array, maxItems: 100, items: { $ref: "#/components/schemas/Identifier" } }
        - { name: prefix, in: query, description: Only SKUs that start so., schema: { type: string, minLength: 1, maxLength: 128 } }
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: A page of products.
          content:
            application/json:
              schema:
                type: object
                required: [products, next_cursor]
                properties:
                  products: { type: array, items: { $ref: "#/components/schemas/Product" } }
                  next_cursor: { $ref: "#/components/schemas/Cursor" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "503": { $ref: "#/components/responses/NotNow" }
  /v1/products/{sku}:
    get:
      operationId: getProduct
      summary: Read a product
      parameters: [{ $ref: "#/components/parameters/sku" }]
      responses:
        "200": { $ref: "#/components/responses/Product" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "404": { $ref: "#/components/responses/NotFound" }
        "503": { $ref: "#/components/responses/NotNow" }
    patch:
      operationId: editProduct
      summary: Change a product's terms (admin token)
      description: A field that is left out stays, and null clears it. Once answered, the change binds every later request.
      parameters: [{ $ref: "#/components/parameters/sku" }, { $ref: "#/components/parameters/key" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                name: { type: string, maxLength: 512, nullable: true }
                limit_per_customer: { $ref: "#/components/schemas/Limit" }
                limit_group: { $ref: "#/components/schemas/LimitGroup" }
                on_sale: { $ref: "#/components/schemas/OnSale" }
                opens_at: { $ref: "#/components/schemas/Bound" }
                closes_at: { $ref: "#/components/schemas/Bound" }
      responses:
        "200": { $ref: "#/components/responses/Product" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "404": { $ref: "#/components/responses/NotFound" }
        "408": { $ref: "#/components/responses/Invalid" }
        "412": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/Invalid" }
        "415": { $ref: "#/components/responses/Invalid" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "500": { $ref: "#/components/responses/Rejected" }
        "503": { $ref: "#/components/responses/NotNow" }
        "504": { $ref: "#/components/responses/Unknown" }
    delete:
      operationId: deleteProduct
      summary: Delete a product that no stored order names (admin token)
      parameters: [{ $ref: "#/components/parameters/sku" }, { $ref: "#/components/parameters/key" }]
      responses:
        "204":
          description: It is deleted.
          headers:
            Idempotent-Replayed: { $ref: "#/components/headers/Replayed" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "408": { $ref: "#/components/responses/Invalid" }
        "412": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/Invalid" }
        "415": { $ref: "#/components/responses/Invalid" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "500": { $ref: "#/components/responses/Rejected" }
        "503": { $ref: "#/components/responses/NotNow" }
        "504": { $ref: "#/components/responses/Unknown" }
  /v1/products/{sku}/books:
    get:
      operationId: getBooks
      summary: Where a product's units are, at one moment (admin token)
      parameters: [{ $ref: "#/components/parameters/sku" }]
      responses:
        "200":
          description: available, reserved, confirmed and decremented add up to stocked. shipped is a part of confirmed.
          content:
            application/json:
              schema:
                type: object
                required: [stocked, available, reserved, confirmed, decremented, shipped]
                properties:
                  stocked: { $ref: "#/components/schemas/Units" }
                  available: { $ref: "#/components/schemas/Units" }
                  reserved: { $ref: "#/components/schemas/Units" }
                  confirmed: { $ref: "#/components/schemas/Units" }
                  decremented: { $ref: "#/components/schemas/Units" }
                  shipped: { $ref: "#/components/schemas/Units" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "404": { $ref: "#/components/responses/NotFound" }
        "503": { $ref: "#/components/responses/NotNow" }
  /v1/products/{sku}/adjust:
    post:
      operationId: adjust
      summary: Correct the stock, as after a count (admin token)
      description: >-
        Give change, or on_hand with shelf_version, or available with expected_available. It moves stocked and available alike.
        A count of on_hand that finds fewer units than unshipped orders need takes every available unit, and sets the product's short.
      parameters:
        - $ref: "#/components/parameters/sku"
        - $ref: "#/components/parameters/key"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                change: { type: integer, format: int64, minimum: -1000000000000000, maximum: 1000000000000000 }
                available: { $ref: "#/components/schemas/Units" }
                on_hand: { $ref: "#/components/schemas/Units" }
                shelf_version: { $ref: "#/components/schemas/ShelfVersion" }
                expected_on_hand: { $ref: "#/components/schemas/Units" }
                expected_available: { $ref: "#/components/schemas/Units" }
                reason: { $ref: "#/components/schemas/Reason" }
                reference: { $ref: "#/components/schemas/Reference" }
      responses:
        "200": { $ref: "#/components/responses/Product" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "408": { $ref: "#/components/responses/Invalid" }
        "412": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/Invalid" }
        "415": { $ref: "#/components/responses/Invalid" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "500": { $ref: "#/components/responses/Rejected" }
        "503": { $ref: "#/components/responses/NotNow" }
        "504": { $ref: "#/components/responses/Unknown" }
  /v1/products/{sku}/decrement:
    post:
      operationId: decrement
      summary: Take units for good, with no order and no expiry
      parameters:
        - $ref: "#/components/parameters/sku"
        - $ref: "#/components/parameters/key"
      requestBody: { $ref: "#/components/requestBodies/Quantity" }
      responses:
        "200": { $ref: "#/components/responses/Product" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "408": { $ref: "#/components/responses/Invalid" }
        "412": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/Invalid" }
        "415": { $ref: "#/components/responses/Invalid" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "500": { $ref: "#/components/responses/Rejected" }
        "503": { $ref: "#/components/responses/NotNow" }
        "504": { $ref: "#/components/responses/Unknown" }
  /v1/products/{sku}/restock:
    post:
      operationId: restock
      summary: Add units (admin token)
      parameters:
        - $ref: "#/components/parameters/sku"
        - $ref: "#/components/parameters/key"
      requestBody: { $ref: "#/components/requestBodies/Quantity" }
      responses:
        "200": { $ref: "#/components/responses/Product" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "404": { $ref: "#/components/responses/NotFound" }
        "408": { $ref: "#/components/responses/Invalid" }
        "412": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/Invalid" }
        "415": { $ref: "#/components/responses/Invalid" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "500": { $ref: "#/components/responses/Rejected" }
        "503": { $ref: "#/components/responses/NotNow" }
        "504": { $ref: "#/components/responses/Unknown" }
  /v1/orders:
    post:
      operationId: placeOrder
      summary: Reserve all the items or none
      parameters: [{ $ref: "#/components/parameters/key" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [customer_id, items]
              properties:
                customer_id: { $ref: "#/components/schemas/Identifier" }
                items: { $ref: "#/components/schemas/Lines" }
                ttl_seconds: { $ref: "#/components/schemas/Seconds" }
                reference: { $ref: "#/components/schemas/Reference" }
      responses:
        "201":
          description: The order; after a replay, as it now stands.
          headers:
            Location: { required: true, schema: { type: string } }
            Idempotent-Replayed: { $ref: "#/components/headers/Replayed" }
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Order" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "408": { $ref: "#/components/responses/Invalid" }
        "412": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/Invalid" }
        "415": { $ref: "#/components/responses/Invalid" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "500": { $ref: "#/components/responses/Rejected" }
        "503": { $ref: "#/components/responses/NotNow" }
        "504": { $ref: "#/components/responses/Unknown" }
    get:
      operationId: listOrders
      summary: List orders, oldest first
      description: It is no feed; following it during a sale misses orders, which /v1/events does not.
      parameters:
        - { name: sku, in: query, schema: { $ref: "#/components/schemas/Identifier" } }
        - { name: customer_id, in: query, schema: { $ref: "#/components/schemas/Identifier" } }
        - { name: reference, in: query, schema: { type: string, minLength: 1, maxLength: 255 } }
        - { name: status, in: query, schema: { $ref: "#/components/schemas/Status" } }
        - { name: shipped, in: query, description: "With status=confirmed, the orders that have units to pack.", schema: { type: boolean, enum: [false] } }
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: A page of orders.
          content:
            application/json:
              schema:
                type: object
                required: [orders, next_cursor]
                properties:
                  orders: { type: array, items: { $ref: "#/components/schemas/Order" } }
                  next_cursor: { $ref: "#/components/schemas/Cursor" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "503": { $ref: "#/components/responses/NotNow" }
  /v1/orders/{id}:
    get:
      operationId: getOrder
      summary: Read an order
      parameters: [{ $ref: "#/components/parameters/id" }]
      responses:
        "200": { $ref: "#/components/responses/Order" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "404": { $ref: "#/components/responses/NotFound" }
        "503": { $ref: "#/components/responses/NotNow" }
  /v1/orders/{id}/items:
    put:
      operationId: changeItems
      summary: Give a reserved order exactly these lines
      description: It keeps its expiry and the units that it has. Only additions are judged as a new order's would be.
      parameters: [{ $ref: "#/components/parameters/id" }, { $ref: "#/components/parameters/key" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [items]
              properties:
                items: { $ref: "#/components/schemas/Lines" }
      responses:
        "200": { $ref: "#/components/responses/Order" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "408": { $ref: "#/components/responses/Invalid" }
        "412": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/Invalid" }
        "415": { $ref: "#/components/responses/Invalid" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "500": { $ref: "#/components/responses/Rejected" }
        "503": { $ref: "#/components/responses/NotNow" }
        "504": { $ref: "#/components/responses/Unknown" }
  /v1/orders/{id}/ship:
    post:
      operationId: shipOrder
      summary: Record that a parcel of a confirmed order has left the shelf
      description: >-
        With items it ships those units, and needs an Idempotency-Key. Without, it ships all that is left. A null is refused.
        The status stays confirmed. The order can then be returned, but not cancelled.
      parameters: [{ $ref: "#/components/parameters/id" }, { $ref: "#/components/parameters/key" }]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                items: { $ref: "#/components/schemas/Lines" }
      responses:
        "200": { $ref: "#/components/responses/Order" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "408": { $ref: "#/components/responses/Invalid" }
        "412": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/Invalid" }
        "415": { $ref: "#/components/responses/Invalid" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "500": { $ref: "#/components/responses/Rejected" }
        "503": { $ref: "#/components/responses/NotNow" }
        "504": { $ref: "#/components/responses/Unknown" }
  /v1/orders/{id}/confirm:
    post:
      operationId: confirmOrder
      summary: Make a reservation final; repeating it changes nothing
      description: With items it gets stale unless the order has exactly those lines, even if it is confirmed already. A null is refused.
      parameters: [{ $ref: "#/components/parameters/id" }, { $ref: "#/components/parameters/key" }]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                revive: { description: "An expired order takes its units again, if a new order could.", type: boolean, default: false }
                items: { $ref: "#/components/schemas/Lines" }
      responses:
        "200": { $ref: "#/components/responses/Order" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "408": { $ref: "#/components/responses/Invalid" }
        "412": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/Invalid" }
        "415": { $ref: "#/components/responses/Invalid" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "500": { $ref: "#/components/responses/Rejected" }
        "503": { $ref: "#/components/responses/NotNow" }
        "504": { $ref: "#/components/responses/Unknown" }
  /v1/orders/{id}/cancel:
    post:
      operationId: cancelOrder
      summary: End an order for good, and give back the units that it has
      description: Without if_status it cancels a reserved or an expired order, and refuses a confirmed one. A cancelled order is answered unchanged.
      parameters: [{ $ref: "#/components/parameters/id" }, { $ref: "#/components/parameters/key" }]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                if_status: { description: Cancel the order only if it has this status now., type: string, enum: [reserved, confirmed, expired] }
      responses:
        "200": { $ref: "#/components/responses/Order" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "408": { $ref: "#/components/responses/Invalid" }
        "412": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/Invalid" }
        "415": { $ref: "#/components/responses/Invalid" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "500": { $ref: "#/components/responses/Rejected" }
        "503": { $ref: "#/components/responses/NotNow" }
        "504": { $ref: "#/components/responses/Unknown" }
  /v1/orders/{id}/extend:
    post:
      operationId: extendOrder
      summary: Make a reservation last for ttl_seconds from now
      description: It never shortens one, and stops at RESERVATION_MAX. A confirmed order is answered unchanged.
      parameters: [{ $ref: "#/components/parameters/id" }, { $ref: "#/components/parameters/key" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [ttl_seconds]
              properties:
                ttl_seconds: { $ref: "#/components/schemas/Seconds" }
      responses:
        "200": { $ref: "#/components/responses/Order" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "408": { $ref: "#/components/responses/Invalid" }
        "412": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/Invalid" }
        "415": { $ref: "#/components/responses/Invalid" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "500": { $ref: "#/components/responses/Rejected" }
        "503": { $ref: "#/components/responses/NotNow" }
        "504": { $ref: "#/components/responses/Unknown" }
  /v1/orders/{id}/returns:
    post:
      operationId: returnItems
      summary: Take some units off a reserved or confirmed order
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/key"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [items]
              properties:
                items: { $ref: "#/components/schemas/Lines" }
                restock: { description: "If false, the units count as decremented.", type: boolean, default: true }
                shipped: { description: "Whether the units come back, or never left. It is needed if a line has both kinds.", type: boolean }
                reason: { $ref: "#/components/schemas/Reason" }
      responses:
        "200": { $ref: "#/components/responses/Order" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "408": { $ref: "#/components/responses/Invalid" }
        "412": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/Invalid" }
        "415": { $ref: "#/components/responses/Invalid" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "500": { $ref: "#/components/responses/Rejected" }
        "503": { $ref: "#/components/responses/NotNow" }
        "504": { $ref: "#/components/responses/Unknown" }
  /v1/keys/{key}/close:
    post:
      operationId: closeKey
      summary: Settle every attempt with an Idempotency-Key
      description: If the key was unused, no attempt with it can take effect from now on. Repeating it gives the same answer.
      parameters:
        - { name: key, in: path, required: true, description: Percent-encoded., schema: { type: string, minLength: 1 } }
        - $ref: "#/components/parameters/key"
      responses:
        "200":
          description: What became of the key, for good.
          headers:
            Idempotent-Replayed: { $ref: "#/components/headers/Replayed" }
          content:
            application/json:
              schema:
                type: object
                required: [used, order_id]
                properties:
                  used: { type: boolean }
                  order_id: { type: string, format: uuid, nullable: true }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "408": { $ref: "#/components/responses/Invalid" }
        "412": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/Invalid" }
        "415": { $ref: "#/components/responses/Invalid" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "500": { $ref: "#/components/responses/Rejected" }
        "503": { $ref: "#/components/responses/NotNow" }
        "504": { $ref: "#/components/responses/Unknown" }
  /v1/imports:
    post:
      operationId: importProducts
      summary: Create and edit products from a CSV file, in one transaction (admin token)
      description: >-
        The body is CSV whatever its Content-Type, with at most 100,000 rows and 16 MiB. Its header has sku, and one or
        more of stock, on_hand, shelf_version, expected_on_hand, name, limit_per_customer, limit_group, on_sale,
        opens_at and closes_at. Other columns are left out, unless they look misspelt. A new product needs its stock,
        and that of an existing one changes only by a count, which is on_hand with shelf_version. An empty cell leaves
        a field as it is. A new SKU or limit group that looks like another is a fault, and so is a row that joins a
        limit group without a limit while another product of the group has one.
      parameters:
        - { name: dry_run, in: query, description: "Check and count, but change nothing.", schema: { type: boolean, default: false } }
        - name: columns
          in: query
          description: Read only these fields, under these headers. It must include sku.
          schema: { type: string }
          example: "sku:Variant SKU,stock:Quantity"
        - { name: create, in: query, description: "If false, a SKU that does not exist is a fault.", schema: { type: boolean, default: true } }
        - name: stock
          in: query
          description: With keep, a row whose stock differs from its product's stocked is no fault, and that cell is ignored.
          schema: { type: string, enum: [keep] }
        - name: bad_rows
          in: query
          description: >-
            With skip, the rows that have no fault are imported. Every row of a repeated SKU is skipped, and a faulty
            header or quote still refuses the file. Without it, any fault does.
          schema: { type: string, enum: [skip] }
        - $ref: "#/components/parameters/key"
      requestBody:
        required: true
        content: { text/csv: { schema: { type: string } } }
      responses:
        "200":
          description: Counts of rows. With skipped_rows, the first three add up to them all. A replay counts every product as unchanged.
          headers:
            Idempotent-Replayed: { $ref: "#/components/headers/Replayed" }
          content:
            application/json:
              schema:
                type: object
                required: [created, updated, stock_ignored]
                properties:
                  created: { type: integer }
                  updated: { type: integer }
                  unchanged: { description: "Absent only from a replay with bad_rows=skip, which cannot know the rows that were taken.", type: integer }
                  stock_ignored: { description: "With stock=keep, the rows whose stock differs from their product's stocked.", type: integer }
                  counted: { description: "In a file with the column on_hand, the rows that have a count. Absent from a replay with bad_rows=skip.", type: integer }
                  ignored_columns: { description: The headers of the columns that were not read. Absent if there are none., type: array, items: { type: string } }
                  skipped_rows:
                    description: The numbers of the rows that are no product, or have a fault. Absent if there are none. A replay has only those that the file alone shows.
                    type: array
                    items: { type: integer }
                  short:
                    description: The SKUs whose count is below the units of unshipped orders. Absent if there are none.
                    type: array
                    items: { $ref: "#/components/schemas/Identifier" }
                  errors:
                    description: With bad_rows=skip, the first 100 faults. Absent if there are none.
                    type: array
                    items: { $ref: "#/components/schemas/Fault" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "408": { $ref: "#/components/responses/Invalid" }
        "412": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/Invalid" }
        "415": { $ref: "#/components/responses/Invalid" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "500": { $ref: "#/components/responses/Rejected" }
        "503": { $ref: "#/components/responses/NotNow" }
        "504": { $ref: "#/components/responses/Unknown" }
  /v1/events:
    get:
      operationId: listEvents
      summary: Follow every committed change, once and in order
      description: Without a cursor it starts at the oldest event that is stored. Only an empty page means that the reader is up to date.
      parameters:
        - { name: sku, in: query, description: Only the events that name this product., schema: { $ref: "#/components/schemas/Identifier" } }
        - { name: wait, in: query, description: Seconds to wait for the first event., schema: { type: number, minimum: 0, maximum: 30, default: 0 } }
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: A page of events.
          content:
            application/json:
              schema:
                type: object
                required: [events, next_cursor]
                properties:
                  events: { type: array, items: { $ref: "#/components/schemas/Event" } }
                  next_cursor: { description: Never null., type: string }
        "410":
          description: cursor_expired. Events after the cursor have been pruned.
          content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Denied" }
        "403": { $ref: "#/components/responses/Denied" }
        "503": { $ref: "#/components/responses/NotNow" }
  /livez:
    get:
      operationId: livez
      summary: The process is alive
      security: []
      responses:
        "200": { $ref: "#/components/responses/Health" }
  /readyz:
    get:
      operationId: readyz
      summary: PostgreSQL and the lock server answer; a 503 names the one that does not
      security: []
      responses:
        "200": { $ref: "#/components/responses/Health" }
        "503": { $ref: "#/components/responses/NotNow" }
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      security: []
      responses:
        "200": { description: The text format., content: { text/plain: { schema: { type: string } } } }
  /openapi.yaml:
    get:
      operationId: openapi
      summary: This document
      security: []
      responses:
        "200": { description: OpenAPI 3.0., content: { application/yaml: { schema: { type: object } } } }
# Go generators put all components in one namespace, so x-go-name tells apart those that share a name.
components:
  securitySchemes:
    token: { type: http, scheme: bearer }
  parameters:
    sku: { name: sku, in: path, required: true, description: Percent-encoded., schema: { $ref: "#/components/schemas/Identifier" } }
    id: { name: id, in: path, required: true, schema: { type: string, format: uuid } }
    limit:
      name: limit
      in: query
      description: Every list also ends a page at about 1 MB, so a page may have fewer items and not be the last.
      schema: { type: integer, minimum: 1, maximum: 1000, default: 100 }
    cursor: { name: cursor, in: query, description: The previous page's next_cursor., schema: { type: string } }
    key:
      name: Idempotency-Key
      in: header
      description: Bare or quoted, at most 255 characters. A repeat has no second effect. Refusals are not remembered.
      schema: { type: string, minLength: 1 }
  headers:
    Replayed: { description: Present on a repeat of an earlier request., schema: { type: boolean, enum: [true] } }
  requestBodies:
    Quantity:
      x-go-name: QuantityBody
      required: true
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [quantity]
            properties:
              quantity: { $ref: "#/components/schemas/Quantity" }
              reason: { $ref: "#/components/schemas/Reason" }
              reference: { $ref: "#/components/schemas/Reference" }
  responses:
    Product:
      x-go-name: ProductAnswer
      description: The product as it now stands.
      headers:
        Idempotent-Replayed: { $ref: "#/components/headers/Replayed" }
      content: { application/json: { schema: { $ref: "#/components/schemas/Product" } } }
    Order:
      x-go-name: OrderAnswer
      description: The order as it now stands.
      headers:
        Idempotent-Replayed: { $ref: "#/components/headers/Replayed" }
      content: { application/json: { schema: { $ref: "#/components/schemas/Order" } } }
    Health:
      description: Able to sell. The status is degraded if only the election's server is away.
      content:
        application/json:
          schema:
            type: object
            required: [status]
            properties:
              status: { type: string, enum: [ok, degraded] }
              servers: { type: object, additionalProperties: { type: string, enum: [ok, unreachable] } }
    Invalid:
      description: invalid_request, request_timeout, precondition_failed, too_large or unsupported_encoding. The detail names the cause.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    Denied:
      description: unauthorized or forbidden.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    NotFound:
      description: not_found, also for an order's unknown SKU.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    Conflict:
      description: sold_out, limit_exceeded, not_on_sale, stale, wrong_status, too_many, in_use, already_exists or order_closed.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    KeyReused:
      description: idempotency_key_reused. The key came before with another request, or was closed.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    Rejected:
      description: rejected. PostgreSQL refused the write for good, as for a constraint. Nothing was changed.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    NotNow:
      description: busy or unavailable. Nothing was changed.
      headers:
        Retry-After: { required: true, schema: { type: integer } }
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    Unknown:
      description: outcome_unknown. It may have been committed. Repeat it with the same key until a 2xx comes, or close the key.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
  schemas:
    Identifier:
      description: Printable text in any script, case-sensitive, with no space at its ends. A SKU is not . or ..
      type: string
      minLength: 1
      maxLength: 128
    Units: { type: integer, format: int64, minimum: 0, maximum: 1000000000000000 }
    ShelfVersion:
      description: It changes whenever on_hand does, and with every count. A count sends the one that was read before it began.
      type: integer
      format: int64
      minimum: 0
      maximum: 99999999999
    Quantity: { type: integer, format: int64, minimum: 1, maximum: 1000000000 }
    Limit:
      x-go-name: LimitPerCustomer
      description: Units that one customer may have in reserved and confirmed orders.
      type: integer
      format: int64
      nullable: true
      minimum: 1
      maximum: 1000000000000000
    LimitGroup:
      description: Products with the same group count together toward each one's limit_per_customer.
      type: string
      nullable: true
      minLength: 1
      maxLength: 128
    OnSale: { description: "While false, new orders, revivals and decrements get not_on_sale. A new product is on sale unless it says otherwise.", type: boolean }
    Bound: { description: "One end of the sale's window, by the database's clock. It must be after 1970.", type: string, format: date-time, nullable: true }
    Seconds: { description: "How long the reservation lasts from now. Past RESERVATION_MAX, a new order is refused and an extension is cut short.", type: integer, format: int64, minimum: 1, maximum: 1000000000 }
    Reason: { description: Free text for the event., type: string, maxLength: 512 }
    Reference: { description: "The caller's own name for it, such as a cart's id.", type: string, maxLength: 255 }
    Lines:
      description: Lines of one SKU add up.
      type: array
      minItems: 1
      maxItems: 100
      items:
        type: object
        additionalProperties: false
        required: [sku, quantity]
        properties:
          sku: { $ref: "#/components/schemas/Identifier" }
          quantity: { $ref: "#/components/schemas/Quantity" }
    Cursor: { x-go-name: NextCursor, description: Null on the last page., type: string, nullable: true }
    Status: { type: string, enum: [reserved, confirmed, cancelled, expired] }
    Product:
      type: object
      required: [sku, name, stocked, available, reserved, on_hand, shelf_version, short, limit_per_customer, limit_group, on_sale, opens_at, closes_at]
      properties:
        sku: { $ref: "#/components/schemas/Identifier" }
        name: { type: string }
        stocked: { $ref: "#/components/schemas/Units" }
        available: { $ref: "#/components/schemas/Units" }
        reserved: { description: The units in reserved orders., type: integer, format: int64 }
        on_hand: { description: "What should be on the shelf: the units available, and those in orders that have not shipped.", type: integer, format: int64 }
        shelf_version: { $ref: "#/components/schemas/ShelfVersion" }
        short: { description: "The units of unshipped orders that the last count did not find. While it is above 0, the product is not on sale.", type: integer, format: int64 }
        limit_per_customer: { $ref: "#/components/schemas/Limit" }
        limit_group: { $ref: "#/components/schemas/LimitGroup" }
        on_sale: { type: boolean }
        opens_at: { $ref: "#/components/schemas/Bound" }
        closes_at: { $ref: "#/components/schemas/Bound" }
    Order:
      type: object
      required: [id, customer_id, items, status, created_at, expires_at, reference, confirmed_at, shipped_at]
      properties:
        id: { type: string, format: uuid }
        customer_id: { $ref: "#/components/schemas/Identifier" }
        items:
          description: One for each SKU, in byte order. quantity is what the order still has, shipped the part of that which has left, and returned what it gave back.
          type: array
          minItems: 1
          items:
            type: object
            required: [sku, quantity, shipped, returned]
            properties:
              sku: { $ref: "#/components/schemas/Identifier" }
              quantity: { $ref: "#/components/schemas/Units" }
              shipped: { $ref: "#/components/schemas/Units" }
              returned: { $ref: "#/components/schemas/Units" }
        status: { $ref: "#/components/schemas/Status" }
        created_at: { type: string, format: date-time }
        expires_at: { description: When the order expires if it is still reserved., type: string, format: date-time }
        confirmed_at: { type: string, format: date-time, nullable: true }
        shipped_at: { description: When some units had left and none was waiting., type: string, format: date-time, nullable: true }
        reference: { type: string, nullable: true }
    Event:
      type: object
      required: [id, type, at, order_id, reason, reference, changes]
      properties:
        id: { description: "Its place in the feed, from 1.", type: integer, format: int64 }
        type:
          description: Later releases may add types.
          type: string
          x-extensible-enum: [product.created, product.updated, product.deleted, stock.restocked, stock.adjusted, stock.decremented,
                 order.reserved, order.changed, order.extended, order.confirmed, order.shipped, order.revived, order.returned, order.cancelled, order.expired]
        at: { type: string, format: date-time }
        order_id: { type: string, format: uuid, nullable: true }
        reason: { type: string, nullable: true }
        reference: { type: string, nullable: true }
        changes:
          description: Every product concerned.
          type: array
          items:
            type: object
            required: [sku, change, quantity]
            properties:
              sku: { $ref: "#/components/schemas/Identifier" }
              change: { description: The effect on available; it may be 0., type: integer, format: int64 }
              quantity: { description: "The units concerned, even where change is 0. Null where an event of an earlier release does not tell.", type: integer, format: int64, minimum: 0, nullable: true }
    Fault:
      type: object
      required: [row, column, detail]
      properties:
        row: { description: "As a spreadsheet numbers it, from 1.", type: integer }
        column: { description: "The field that the column is read into, or a misspelt header. Empty if the fault is not that of one such column.", type: string }
        detail: { type: string }
    Problem:
      type: object
      required: [type, title, status, code, detail]
      properties:
        type: { type: string }
        title: { type: string }
        status: { type: integer }
        detail: { type: string }
        errors:
          description: With an import's invalid_request, the first 100 faults of the file.
          type: array
          items: { $ref: "#/components/schemas/Fault" }
        items:
          description: With sold_out, every line that cannot be had.
          type: array
          items:
            type: object
            required: [sku, quantity, available]
            properties:
              sku: { $ref: "#/components/schemas/Identifier" }
              quantity: { $ref: "#/components/schemas/Units" }
              available: { $ref: "#/components/schemas/Units" }
        code:
          description: Later releases may add codes.
          type: string
          x-extensible-enum: [invalid_request, unauthorized, forbidden, not_found, method_not_allowed, sold_out, limit_exceeded,
                 already_exists, order_closed, too_large, idempotency_key_reused, busy, unavailable, outcome_unknown,
                 not_on_sale, stale, wrong_status, too_many, request_timeout, precondition_failed, unsupported_encoding, rejected,
                 in_use, cursor_expired]
