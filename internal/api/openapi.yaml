openapi: 3.0.3
info:
  title: shop
  version: "1"
  description: >-
    An inventory and order service that does not oversell. Except for an import, a body is at most
    64 KiB and is read as JSON whatever its Content-Type. Tokens are needed if the instance has API_TOKEN and ADMIN_TOKEN.


    Later releases may add fields to responses, and add error codes. Ignore a field that you do not know, and handle
    a code that you do not know by its HTTP status. x-extensible-enum lists the values of this release.
    Requests are strict: an unknown field is refused, and so is an empty filter. Every GET route also takes HEAD.


    An instance has at most 64 MiB of request and response bodies in flight. Beyond that, list requests, large requests and
    stalled uploads get 503 busy, and a client that has stopped reading its response is disconnected.


    Every response to a valid HTTP request has the header X-Request-Id. It repeats the request's X-Request-Id if that is
    at most 128 printable ASCII characters, and is otherwise a new id. Every 5xx is logged with this id.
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
          description: List only these SKUs. Unknown SKUs are ignored.
          schema: { type: array, maxItems: 100, items: { $ref: "#/components/schemas/Identifier" } }
        - { name: prefix, in: query, description: List only the SKUs that start with this text., schema: { type: string, minLength: 1, maxLength: 128 } }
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
      description: A field that is left out keeps its value. Null clears any field but on_sale, which must not be null. The change applies to every request that is sent after the response.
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
      summary: Delete a product that is in no stored order (admin token)
      parameters: [{ $ref: "#/components/parameters/sku" }, { $ref: "#/components/parameters/key" }]
      responses:
        "204":
          description: The product was deleted.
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
      summary: Read a product's ledger (admin token)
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
      summary: Correct the stock, for example after counting the shelf (admin token)
      description: >-
        Give change, or on_hand with shelf_version, or available with expected_available. stocked and available change by the same amount.
        If on_hand is less than unshipped orders need, available becomes 0, and the product's `short` reports the missing units.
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
      summary: Remove units permanently, without an order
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
      summary: Place an order, which reserves all its items or none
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
          description: The new order. A replay, which is a repeat with the same idempotency key, returns the order in its current state.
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
      description: Paging through this list during a sale can miss orders. To see every order, follow /v1/events.
      parameters:
        - { name: sku, in: query, schema: { $ref: "#/components/schemas/Identifier" } }
        - { name: customer_id, in: query, schema: { $ref: "#/components/schemas/Identifier" } }
        - { name: reference, in: query, schema: { type: string, minLength: 1, maxLength: 255 } }
        - { name: status, in: query, schema: { $ref: "#/components/schemas/Status" } }
        - { name: shipped, in: query, description: "With status=confirmed, shipped=false lists the orders that have units to pack.", schema: { type: boolean, enum: [false] } }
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
      summary: Replace the lines of a reserved order
      description: The order keeps its expiry time and the units that it has already reserved. Any added units must pass the checks of a new order.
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
        With items, the request ships those units, and needs an Idempotency-Key. Without items, it ships all remaining units.
        items must not be null.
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
      description: With items, the request fails with the code stale unless the order has exactly those lines, even if the order is already confirmed. items must not be null.
      parameters: [{ $ref: "#/components/parameters/id" }, { $ref: "#/components/parameters/key" }]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                revive: { description: "Also confirm an expired order, provided that a new order for the same units would be accepted.", type: boolean, default: false }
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
      summary: Cancel an order permanently, and release its units
      description: Without if_status it cancels a reserved or an expired order, and refuses a confirmed one. An order that is already cancelled is returned unchanged.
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
      description: A reservation is never shortened, and never lasts beyond RESERVATION_MAX from its creation. A confirmed order is returned unchanged.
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
      summary: Remove some units from a reserved or confirmed order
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
                shipped: { description: "True if the units had been shipped, and false if not. Required if a line has both shipped and unshipped units.", type: boolean }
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
      summary: Close an idempotency key, and learn whether a request with it took effect
      description: If the idempotency key was unused, no request with it can take effect from now on. Closing it again gives the same response.
      parameters:
        - { name: key, in: path, required: true, description: Percent-encoded., schema: { type: string, minLength: 1 } }
        - $ref: "#/components/parameters/key"
      responses:
        "200":
          description: Whether the idempotency key was used, and by which order. This result is final.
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
        opens_at and closes_at. Other columns are ignored, but one that looks misspelt is an error. A new product needs
        stock. The stock of an existing product changes only by a count, which is on_hand with shelf_version. An empty cell leaves
        a field as it is. A new SKU or limit group that looks like another is an error, and so is a row that puts a
        product with no limit into a limit group in which another product has a limit.
      parameters:
        - { name: dry_run, in: query, description: "Validate the file and report what would change, but change nothing.", schema: { type: boolean, default: false } }
        - name: columns
          in: query
          description: Read only these fields, under these headers. It must include sku.
          schema: { type: string }
          example: "sku:Variant SKU,stock:Quantity"
        - { name: create, in: query, description: "If false, a SKU that does not exist is an error.", schema: { type: boolean, default: true } }
        - name: stock
          in: query
          description: With keep, a stock cell that differs from an existing product's `stocked` is ignored, and is not an error.
          schema: { type: string, enum: [keep] }
        - name: bad_rows
          in: query
          description: >-
            With skip, the rows without errors are imported. Every row of a repeated SKU is skipped. An error in the
            header or in quoting still rejects the whole file. Without skip, any error rejects the whole file.
          schema: { type: string, enum: [skip] }
        - $ref: "#/components/parameters/key"
      requestBody:
        required: true
        content: { text/csv: { schema: { type: string } } }
      responses:
        "200":
          description: The numbers of rows by outcome. Every row is created, updated, unchanged or listed in skipped_rows. A replay counts every product as unchanged.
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
                  unchanged: { description: "Absent only from a replay with bad_rows=skip, which cannot know which rows were imported.", type: integer }
                  stock_ignored: { description: "With stock=keep, the rows whose stock differs from their product's `stocked`.", type: integer }
                  counted: { description: "In a file with the column on_hand, the rows that have a count. Absent from a replay with bad_rows=skip.", type: integer }
                  ignored_columns: { description: The headers of the columns that were not read. Absent if there are none., type: array, items: { type: string } }
                  skipped_rows:
                    description: The numbers of the rows that describe no product, or have an error. Absent if there are none. A replay does not compare the file with the stored products, so it omits the rows that were skipped as a result of that comparison.
                    type: array
                    items: { type: integer }
                  short:
                    description: The SKUs whose count is below the units of unshipped orders. Absent if there are none.
                    type: array
                    items: { $ref: "#/components/schemas/Identifier" }
                  errors:
                    description: With bad_rows=skip, the first 100 errors. Absent if there are none.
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
      summary: Check that the process is alive
      security: []
      responses:
        "200": { $ref: "#/components/responses/Health" }
  /readyz:
    get:
      operationId: readyz
      summary: Check that PostgreSQL and the lock server respond; a 503 names the one that does not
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
      description: The maximum number of items in a page. A page also ends at about 1 MB, so a page with fewer items need not be the last.
      schema: { type: integer, minimum: 1, maximum: 1000, default: 100 }
    cursor: { name: cursor, in: query, description: The previous page's next_cursor., schema: { type: string } }
    key:
      name: Idempotency-Key
      in: header
      description: At most 255 characters, with or without quotes. Repeating a request with the same value has no second effect. A refused request is not recorded, so its repeat is decided again.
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
      description: The product in its current state.
      headers:
        Idempotent-Replayed: { $ref: "#/components/headers/Replayed" }
      content: { application/json: { schema: { $ref: "#/components/schemas/Product" } } }
    Order:
      x-go-name: OrderAnswer
      description: The order in its current state.
      headers:
        Idempotent-Replayed: { $ref: "#/components/headers/Replayed" }
      content: { application/json: { schema: { $ref: "#/components/schemas/Order" } } }
    Health:
      description: The check passed. The status is degraded if a server that only the leader election uses is unreachable.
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
      description: not_found. An order for an unknown SKU also gets this code.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    Conflict:
      description: sold_out, limit_exceeded, not_on_sale, stale, wrong_status, too_many, in_use, already_exists or order_closed.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    KeyReused:
      description: idempotency_key_reused. The idempotency key was used for a different request, or was closed.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    Rejected:
      description: rejected. PostgreSQL refused the write permanently, for example because of a constraint. Nothing was changed.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    NotNow:
      description: busy or unavailable. Nothing was changed.
      headers:
        Retry-After: { required: true, schema: { type: integer } }
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    Unknown:
      description: outcome_unknown. The request may have been committed. Retry with the same idempotency key until you get a 2xx, or close the idempotency key.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
  schemas:
    Identifier:
      description: Printable text in any script, case-sensitive, with no space at its ends. A SKU must not be "." or "..".
      type: string
      minLength: 1
      maxLength: 128
    Units: { type: integer, format: int64, minimum: 0, maximum: 1000000000000000 }
    ShelfVersion:
      description: A number that changes whenever on_hand does, and with every count. With a count, send the value that you read before you began counting.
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
    OnSale: { description: "While false, these requests get not_on_sale: new orders, decrements, and confirmations that revive an expired order. A new product is on sale by default.", type: boolean }
    Bound: { description: "The start or the end of the sale, by the database's clock. It must be after 1970.", type: string, format: date-time, nullable: true }
    Seconds: { description: "How long the reservation lasts from now. A new order that exceeds RESERVATION_MAX is refused, and an extension is capped at it.", type: integer, format: int64, minimum: 1, maximum: 1000000000 }
    Reason: { description: Free text for the event., type: string, maxLength: 512 }
    Reference: { description: "The caller's own identifier for the order or the change, such as a cart id.", type: string, maxLength: 255 }
    Lines:
      description: The quantities of lines with the same SKU are added together.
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
          description: One line for each SKU, in byte order. quantity is the units that the order still has, shipped is how many of those have been shipped, and returned is the units that were returned.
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
        shipped_at: { description: "When shipping was completed, which is the first time that some units had been shipped and none were left to ship.", type: string, format: date-time, nullable: true }
        reference: { type: string, nullable: true }
    Event:
      type: object
      required: [id, type, at, order_id, reason, reference, changes]
      properties:
        id: { description: "The event's position in the feed, from 1.", type: integer, format: int64 }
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
          description: One entry for each product that the event affects.
          type: array
          items:
            type: object
            required: [sku, change, quantity]
            properties:
              sku: { $ref: "#/components/schemas/Identifier" }
              change: { description: The effect on available; it may be 0., type: integer, format: int64 }
              quantity: { description: "The number of units involved, even if change is 0. Null if an earlier release stored the event without it.", type: integer, format: int64, minimum: 0, nullable: true }
    Fault:
      type: object
      required: [row, column, detail]
      properties:
        row: { description: "The row's number as a spreadsheet shows it, from 1.", type: integer }
        column: { description: "The field that the column is read into, or a misspelt header. Empty if the error concerns no single column.", type: string }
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
          description: With an import's invalid_request, the first 100 errors of the file.
          type: array
          items: { $ref: "#/components/schemas/Fault" }
        items:
          description: With sold_out, every line that has too little stock.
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
