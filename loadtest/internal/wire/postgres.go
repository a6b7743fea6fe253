package wire

import (
	"encoding/binary"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

// A postgresParser remembers prepared statements, since the message that executes one contains only its name.
type postgresParser struct {
	splitter frameSplitter
	// hasStarted says that the client has sent its startup message.
	hasStarted bool
	// statements maps the name of each prepared statement to its SQL.
	statements map[string]string
}

func (r *postgresParser) parse(bytes []byte) (requests []Message) {
	r.splitter.split(bytes, r.frameSize, func(frame []byte) {
		sql := lineComment.ReplaceAllString(r.statementOf(frame), "")
		sql = strings.Join(strings.Fields(sql), " ")
		if pingStatement.MatchString(sql) {
			return
		}
		requests = append(requests, Message{
			shape:   shapeOf(sql),
			Text:    quotedText.ReplaceAllString(sql, "'…'"),
			IsWrite: changesRows.MatchString(sql),
			IsBegin: opensTransaction.MatchString(sql),
		})
	})
	return requests
}

var (
	lineComment = regexp.MustCompile(`(?m)^\s*--.*$`)
	// pingStatement also matches the empty string, which stands for a frame that executes no statement.
	pingStatement = regexp.MustCompile(`(?i)^(select 1)? ?;?$`)
	// quotedText matches a string literal. Some drivers put values into a statement's text, and a value may be a
	// secret.
	quotedText       = regexp.MustCompile(`'([^']|'')*'`)
	opensTransaction = regexp.MustCompile(`(?i)^(begin[a-z ]*|start transaction[a-z ]*|set autocommit ?= ?0);?$`)
	changesRows      = regexp.MustCompile(`(?i)\b(update\s+\S+(\s+\S+){0,2}\s+set|insert\s+into|delete\s+from)\b`)
)

// frameSize returns the length of the first frame.
// Frames have no type byte until the client has sent its startup message.
func (r *postgresParser) frameSize(bytes []byte) int {
	typeBytes := 0
	if r.hasStarted {
		typeBytes = 1
	}
	if len(bytes) < typeBytes+4 {
		return 0
	}
	length := int(binary.BigEndian.Uint32(bytes[typeBytes:]))
	if length < 4 || !r.hasStarted && length < 8 {
		return -1
	}
	return typeBytes + length
}

// statementOf returns the SQL that a frame runs, if it runs any.
func (r *postgresParser) statementOf(frame []byte) string {
	if !r.hasStarted {
		// An SSLRequest has a special code in place of the protocol version. The lab's PostgreSQL declines TLS, so the
		// startup message follows in plain text.
		const majorVersion = 3
		r.hasStarted = binary.BigEndian.Uint16(frame[4:]) == majorVersion
		return ""
	}
	// A frame that does not decode is left for the server to refuse.
	switch body := frame[5:]; frame[0] {
	case 'Q': // Query
		var query pgproto3.Query
		_ = query.Decode(body)
		return query.String
	case 'P': // Parse
		var parse pgproto3.Parse
		_ = parse.Decode(body)
		r.statements[parse.Name] = parse.Query
	case 'B': // Bind
		var bind pgproto3.Bind
		_ = bind.Decode(body)
		return r.statements[bind.PreparedStatement]
	}
	return ""
}
