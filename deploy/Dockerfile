# From the project's root: docker build -f deploy/Dockerfile -t shop .
FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /shop ./cmd/shop

# The image is based on Alpine for its root certificates, and for wget, which the health check uses.
FROM alpine:3.22
COPY --from=build /shop /usr/local/bin/shop
USER 65532:65532
# Listening beyond loopback needs API_TOKEN and ADMIN_TOKEN.
ENV LISTEN_ADDR=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["shop"]
CMD ["serve"]
