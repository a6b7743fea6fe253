package wire

import (
	"encoding/binary"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

// A postgresReader remembers prepared statements, since the message that runs one has only its name.
type postgresReader struct {
	frames
	started    bool
	statements map[string]string
}

func (r *postgresReader) read(bytes []byte) (requests []Message) {
	r.each(bytes, r.size, func(frame []byte) {
		sql := strings.Join(strings.Fields(lineComment.ReplaceAllString(r.statementOf(frame), "")), " ")
		if ping.MatchString(sql) {
			return
		}
		requests = append(requests, Message{
			shape:  shapeOf(sql),
			Text:   quotedText.ReplaceAllString(sql, "'…'"),
			Writes: changesRows.MatchString(sql),
			Opens:  opensTransaction.MatchString(sql),
		})
	})
	return requests
}

var (
	lineComment = regexp.MustCompile(`(?m)^\s*--.*$`)
	ping        = regexp.MustCompile(`(?i)^(select 1)? ?;?$`)
	// Some drivers put a statement's values into its text, and any of them may be a secret.
	quotedText       = regexp.MustCompile(`'([^']|'')*'`)
	opensTransaction = regexp.MustCompile(`(?i)^(begin[a-z ]*|start transaction[a-z ]*|set autocommit ?= ?0);?$`)
	changesRows      = regexp.MustCompile(`(?i)\b(update\s+\S+(\s+\S+){0,2}\s+set|insert\s+into|delete\s+from)\b`)
)

// size returns the length of the first frame. Frames have no type byte until the client has sent its startup message.
func (r *postgresReader) size(bytes []byte) int {
	typeBytes := 0
	if r.started {
		typeBytes = 1
	}
	if len(bytes) < typeBytes+4 {
		return 0
	}
	length := int(binary.BigEndian.Uint32(bytes[typeBytes:]))
	if length < 4 || !r.started && length < 8 {
		return -1
	}
	return typeBytes + length
}

// statementOf returns the SQL that a frame runs, if it runs any.
func (r *postgresReader) statementOf(frame []byte) string {
	if !r.started {
		// A request for TLS has another number in place of the protocol's version. The check's server refuses TLS.
		const majorVersion = 3
		r.started = binary.BigEndian.Uint16(frame[4:]) == majorVersion
		return ""
	}
	// A frame that does not decode is left for the server to refuse.
	switch body := frame[5:]; frame[0] {
	case 'Q':
		var query pgproto3.Query
		_ = query.Decode(body)
		return query.String
	case 'P':
		var parse pgproto3.Parse
		_ = parse.Decode(body)
		r.statements[parse.Name] = parse.Query
	case 'B':
		var bind pgproto3.Bind
		_ = bind.Decode(body)
		return r.statements[bind.PreparedStatement]
	}
	return ""
}
