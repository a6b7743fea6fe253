package wire

import (
	"bytes"
	"path"
	"strings"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// An etcdReader treats the start of each gRPC call as a request. Keep-alives and watches continue inside open streams.
type etcdReader struct {
	frames
	headers *hpack.Decoder
	calls   []Message
	// plainHTTP says that the client uses etcd's JSON gateway, which speaks HTTP/1.
	plainHTTP bool
	started   bool
}

func newEtcdReader() *etcdReader {
	r := &etcdReader{}
	const defaultTableSize = 4096
	r.headers = hpack.NewDecoder(defaultTableSize, func(field hpack.HeaderField) {
		if field.Name == ":path" {
			r.note(field.Value)
		}
	})
	return r
}

func (r *etcdReader) note(route string) {
	method := path.Base(route)
	if !strings.EqualFold(method, "LeaseKeepAlive") && !strings.EqualFold(method, "keepalive") {
		r.calls = append(r.calls, Message{shape: method, Text: method})
	}
}

const http2HeaderSize = 9

func (r *etcdReader) read(data []byte) []Message {
	r.calls = nil
	if !r.started {
		var isHTTP2 bool
		data, isHTTP2 = bytes.CutPrefix(data, []byte(http2.ClientPreface))
		r.started, r.plainHTTP = true, !isHTTP2
	}
	if r.plainHTTP {
		request, found := bytes.CutPrefix(data, []byte("POST "))
		if found {
			route, _, _ := bytes.Cut(request, []byte(" "))
			r.note(string(route))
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
	r.each(data, size, func(frame []byte) {
		parsed, _ := http2.NewFramer(nil, bytes.NewReader(frame)).ReadFrame()
		if headers, ok := parsed.(*http2.HeadersFrame); ok {
			_, _ = r.headers.Write(headers.HeaderBlockFragment()) // a broken block is for the server to refuse
			_ = r.headers.Close()
		}
	})
	return r.calls
}
