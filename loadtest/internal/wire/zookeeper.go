package wire

import "encoding/binary"

// A zooKeeperParser names each request by its operation.
// It skips a connection's first frame, which opens the session and contains the session's password.
type zooKeeperParser struct {
	splitter frameSplitter
	// hasStarted says that the first frame has been skipped.
	hasStarted bool
}

// zooKeeperOperations maps opcodes to names. It omits pings, logins and the restoring of watches.
var zooKeeperOperations = map[uint32]string{
	1: "create", 2: "delete", 3: "exists", 4: "getData", 5: "setData", 8: "getChildren", 9: "sync",
	12: "getChildren", 14: "multi", 15: "create", 19: "create", 21: "create",
}

func (r *zooKeeperParser) parse(bytes []byte) (requests []Message) {
	// A frame begins with its length, the request's id and the opcode, in four bytes each.
	const lengthSize, opcodeOffset, headerSize = 4, 8, 12
	size := func(bytes []byte) int {
		if len(bytes) < lengthSize {
			return 0
		}
		return lengthSize + int(binary.BigEndian.Uint32(bytes))
	}
	r.splitter.split(bytes, size, func(frame []byte) {
		if !r.hasStarted || len(frame) < headerSize {
			r.hasStarted = true
			return
		}
		name, known := zooKeeperOperations[binary.BigEndian.Uint32(frame[opcodeOffset:])]
		if known {
			requests = append(requests, Message{shape: name, Text: name})
		}
	})
	return requests
}
