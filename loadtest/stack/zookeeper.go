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

// ZooKeeper is a ZooKeeper server or ensemble that syncs its log.
type ZooKeeper struct{ Group }

// tickTime is short because a session can expire only on a tick.
const zooConfig = `tickTime=100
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

// ZooKeeper starts a lone server, or an ensemble of n.
func (s *Stack) ZooKeeper(ctx context.Context, n int) (*ZooKeeper, error) {
	return s.ZooKeeperWith(ctx, n, "")
}

// ZooKeeperWith is ZooKeeper with further lines for each member's zoo.cfg.
func (s *Stack) ZooKeeperWith(ctx context.Context, n int, moreConfig string) (*ZooKeeper, error) {
	java, classpath, err := zookeeperJava()
	if err != nil {
		return nil, err
	}
	var members strings.Builder
	for i := 1; i <= n && n > 1; i++ {
		fmt.Fprintf(&members, "server.%d=%s:%s\n", i, FreeAddr(), Port(FreeAddr()))
	}
	ensemble := &ZooKeeper{}
	for i := 1; i <= n; i++ {
		dir, err := s.folder(fmt.Sprint("zookeeper", i))
		if err != nil {
			return nil, err
		}
		p := &Process{Name: "ZooKeeper", Addr: FreeAddr(), Dir: dir, Quit: syscall.SIGKILL}
		// dataDir is relative because Java reads this file as Latin-1.
		config := fmt.Sprintf("%sclientPort=%s\ndataDir=./data\n%s%s", zooConfig, Port(p.Addr), &members, moreConfig)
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
			_, err := zooReport(ctx, p, "srvr", "Mode")
			return err
		}
		ensemble.Group = append(ensemble.Group, p)
	}
	return ensemble, s.Start(ctx, ensemble.Group...)
}

// Leader waits for a member of an ensemble to lead.
func (z *ZooKeeper) Leader(ctx context.Context) (*Process, error) {
	return z.leader(ctx, func(ctx context.Context, p *Process) bool {
		mode, _ := zooReport(ctx, p, "srvr", "Mode")
		return mode == "leader"
	})
}

// Report returns one field of the first member's answer to a four-letter command.
func (z *ZooKeeper) Report(ctx context.Context, command, field string) (string, error) {
	return zooReport(ctx, z.Group[0], command, field)
}

func zooReport(ctx context.Context, p *Process, command, field string) (string, error) {
	report, err := ask(ctx, p.Addr, command)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(report) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("ZooKeeper answered %q", report)
}
