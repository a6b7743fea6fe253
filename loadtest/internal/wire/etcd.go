package wire

import (
	"bytes"
	"path"
	"strings"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// An etcdParser treats the start of each gRPC call as a request. Later messages of a stream, such as those of a
// keep-alive or a watch, are not requests.
type etcdParser struct {
	splitter frameSplitter
	headers  *hpack.Decoder
	calls    []Message
	// isHTTP1 says that the client uses etcd's JSON gateway, and not gRPC.
	isHTTP1 bool
	// hasStarted says that the connection's first bytes have been seen.
	hasStarted bool
}

func newEtcdParser() *etcdParser {
	r := &etcdParser{}
	const defaultTableSize = 4096
	r.headers = hpack.NewDecoder(defaultTableSize, func(field hpack.HeaderField) {
		if field.Name == ":path" {
			r.recordCall(field.Value)
		}
	})
	return r
}

// recordCall adds a request for the method that a URL path names, unless that method only renews a lease.
func (r *etcdParser) recordCall(route string) {
	method := path.Base(route)
	if !strings.EqualFold(method, "LeaseKeepAlive") && !strings.EqualFold(method, "keepalive") {
		r.calls = append(r.calls, Message{shape: method, Text: method})
	}
}

const http2HeaderSize = 9

func (r *etcdParser) parse(data []byte) []Message {
	r.calls = nil
	if !r.hasStarted {
		var isHTTP2 bool
		data, isHTTP2 = bytes.CutPrefix(data, []byte(http2.ClientPreface))
		r.hasStarted, r.isHTTP1 = true, !isHTTP2
	}
	if r.isHTTP1 {
		request, found := bytes.CutPrefix(data, []byte("POST "))
		if found {
			route, _, _ := bytes.Cut(request, []byte(" "))
			r.recordCall(string(route))
		}
		return r.calls
	}

	size := func(data []byte) int {
		header, err := http2.ReadFrameHeader(bytes.NewReader(data))
		if err != nil {
			return 0
		}
		return http2HeaderSize + int(header.Length)
	}
	r.splitter.split(data, size, func(frame []byte) {
		parsed, _ := http2.NewFramer(nil, bytes.NewReader(frame)).ReadFrame()
		if headers, ok := parsed.(*http2.HeadersFrame); ok {
			_, _ = r.headers.Write(headers.HeaderBlockFragment()) // The server will reject malformed headers.
			_ = r.headers.Close()
		}
	})
	return r.calls
}
