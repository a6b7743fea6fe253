package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// ZooKeeper is a ZooKeeper server or ensemble with fsync on.
type ZooKeeper struct{ Group }

// zooKeeperConfig is the part of zoo.cfg that all members share. Its tickTime is short because a session can expire
// only on a tick.
const zooKeeperConfig = `tickTime=100
initLimit=200
syncLimit=30
minSessionTimeout=500
maxSessionTimeout=600000
maxClientCnxns=0
admin.enableServer=false
4lw.commands.whitelist=srvr,wchs
autopurge.purgeInterval=1
clientPortAddress=127.0.0.1
`

// ZooKeeper starts an ensemble of n members, or a standalone server if n is 1.
func (s *Stack) ZooKeeper(ctx context.Context, n int) (*ZooKeeper, error) {
	return s.ZooKeeperWith(ctx, n, "")
}

// ZooKeeperWith is like Stack.ZooKeeper, but appends moreConfig to each member's zoo.cfg.
func (s *Stack) ZooKeeperWith(ctx context.Context, n int, moreConfig string) (*ZooKeeper, error) {
	java, classpath, err := zookeeperJava()
	if err != nil {
		return nil, err
	}
	var members strings.Builder
	if n > 1 { // a standalone server has no list of members
		for i := 1; i <= n; i++ {
			fmt.Fprintf(&members, "server.%d=%s:%s\n", i, FreeAddr(), Port(FreeAddr()))
		}
	}
	ensemble := &ZooKeeper{}
	for i := 1; i <= n; i++ {
		dir, err := s.makeServerDir(fmt.Sprint("zookeeper", i))
		if err != nil {
			return nil, err
		}
		p := &Process{Name: "ZooKeeper", Addr: FreeAddr(), Dir: dir, StopSignal: syscall.SIGKILL}
		// dataDir is relative because Java reads this file as Latin-1, which would garble a non-ASCII absolute path.
		config := fmt.Sprintf("%sclientPort=%s\ndataDir=./data\n%s%s",
			zooKeeperConfig, Port(p.Addr), &members, moreConfig)
		err = errors.Join(
			os.MkdirAll(filepath.Join(dir, "data"), 0o700),
			os.WriteFile(filepath.Join(dir, "data", "myid"), fmt.Append(nil, i), 0o600),
			os.WriteFile(filepath.Join(dir, "zoo.cfg"), []byte(config), 0o600),
		)
		if err != nil {
			return nil, err
		}
		p.Command = func() *exec.Cmd {
			cmd := exec.CommandContext(context.Background(), java,
				"-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
				"-XX:-UsePerfData", "-XX:+DisableAttachMechanism", "-Dzookeeper.jmx.log4j.disable=true",
				"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
				"-Dznode.container.checkIntervalMs=2000", "-Dznode.container.maxPerMinute=600000",
				"-cp", classpath, "org.apache.zookeeper.server.quorum.QuorumPeerMain", "./zoo.cfg")
			cmd.Dir = dir
			return cmd
		}
		p.Ready = func(ctx context.Context) error {
			_, err := fourLetterField(ctx, p, "srvr", "Mode")
			return err
		}
		ensemble.Group = append(ensemble.Group, p)
	}
	return ensemble, s.Start(ctx, ensemble.Group...)
}

// Leader waits until the ensemble has a leader, and returns it.
func (z *ZooKeeper) Leader(ctx context.Context) (*Process, error) {
	return z.awaitLeader(ctx, func(ctx context.Context, p *Process) bool {
		mode, _ := fourLetterField(ctx, p, "srvr", "Mode")
		return mode == "leader"
	})
}

// FourLetterField sends a four-letter command, such as "srvr", to the first member, and returns one field of the
// response.
func (z *ZooKeeper) FourLetterField(ctx context.Context, command, field string) (string, error) {
	return fourLetterField(ctx, z.Group[0], command, field)
}

func fourLetterField(ctx context.Context, p *Process, command, field string) (string, error) {
	response, err := sendTCPCommand(ctx, p.Addr, command)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(response) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("ZooKeeper's response has no field %q: %q", field, response)
}
