package redisconn

import (
	"strings"
	"testing"
)

func TestCheckVersionRejectsAnOldRedis(t *testing.T) {
	for version, tooOld := range map[string]bool{"3.2.12": true, "4.0.14": true, "5.0.0": false, "10.1.0": false} {
		err := checkVersion("# Server\r\nredis_version:" + version + "\r\nredis_git_sha1:00000000\r\n")
		if (err != nil) != tooOld || tooOld && !strings.Contains(err.Error(), "Redis "+version+",") {
			t.Errorf("%s: got %v", version, err)
		}
	}
}
