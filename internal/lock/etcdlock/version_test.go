package etcdlock

import (
	"strings"
	"testing"
)

func TestCheckVersionRejectsAnOldEtcd(t *testing.T) {
	isTooOld := map[string]bool{"2.3.8": true, "3.2.26": true, "3.3.0": false, "3.10.1": false, "4.0.0-alpha.0": false}
	for version, tooOld := range isTooOld {
		err := checkVersion(version)
		if (err != nil) != tooOld || tooOld && !strings.Contains(err.Error(), "etcd "+version+" ") {
			t.Errorf("%s: got %v", version, err)
		}
	}
}
