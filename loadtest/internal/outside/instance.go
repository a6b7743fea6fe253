package outside

import (
	"context"
	"fmt"
	"net"
	"os"
	"time"

	"shop/loadtest/internal/wire"
	"shop/loadtest/stack"
)

// An instance is one running copy of the subject. It keeps its port, its proxies and its log across restarts.
type instance struct {
	name, addr string
	command    string
	env        []string
	logFile    string
	network    *wire.Network
	// group is nil until the first start.
	group *processGroup
}

func (i *instance) url() string { return "http://" + i.addr }

func (i *instance) port() string {
	_, port, _ := net.SplitHostPort(i.addr)
	return port
}

// start kills any processes of the previous start, runs the command, and returns once the instance listens.
func (i *instance) start(ctx context.Context) error {
	i.kill()
	if i.addr == "" {
		i.addr = stack.FreeAddr()
	}
	err := stack.Await(ctx, "the port of instance "+i.name, i.checkPortIsFree)
	if err != nil {
		return fmt.Errorf("the port is still in use, so --start may have left a process outside its process group, "+
			"as Docker or a daemon does: %w", err)
	}
	log, err := os.OpenFile(i.logFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	i.group, err = startGroup(i.command, append([]string{"PORT=" + i.port()}, i.env...), log, log)
	if err != nil {
		return fmt.Errorf("--start: %w", err)
	}

	for giveUp := time.After(commandTimeout); !i.isListening(ctx); {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		case <-giveUp:
			return fmt.Errorf("--start did not listen on 127.0.0.1:$PORT within %s. The service must take its port "+
				"from $PORT, which was %s, and should be built beforehand. Put the command in single quotes, so that "+
				"your own shell does not expand $PORT.%s", commandTimeout, i.port(), i.quoteLog())
		case <-i.group.exited:
			if i.group.err == nil {
				return fmt.Errorf("--start ended before it listened on 127.0.0.1:$PORT. It must run one instance in "+
					"the foreground.%s", i.quoteLog())
			}
			return fmt.Errorf("--start failed with %w before instance %s listened on 127.0.0.1:$PORT.%s",
				i.group.err, i.name, i.quoteLog())
		}
	}
	return nil
}

func (i *instance) checkPortIsFree(context.Context) error { return stack.CheckFree(i.addr) }

func (i *instance) isListening(ctx context.Context) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", i.addr)
	if err != nil {
		return false
	}
	return conn.Close() == nil
}

// kill sends SIGKILL to the instance. Messages that are still blocked in its proxies are lost.
func (i *instance) kill() {
	if i.group != nil {
		i.group.kill()
	}
	i.network.Cut()
}

func (i *instance) quoteLog() string {
	log, _ := os.ReadFile(i.logFile) // a log that cannot be read is quoted as empty
	return fmt.Sprintf("%s\nThe whole log is %s", quoteOutput(string(log)), i.logFile)
}
