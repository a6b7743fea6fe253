package stack

import (
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
)

// Settings are environment variables of `shop serve`.
type Settings map[string]string

// An Instance is one `shop serve`.
type Instance struct {
	*Process
	input atomic.Pointer[io.WriteCloser]
}

// Tell writes a line to the instance's standard input. It does nothing if the instance has ended.
func (i *Instance) Tell(line string) {
	if input := i.input.Load(); input != nil {
		_, _ = io.WriteString(*input, line+"\n")
	}
}

// URL is the base of the instance's routes.
func (i *Instance) URL() string { return "http://" + i.Addr }

// Serve starts an instance and waits until it is ready. The instance inherits no setting of `shop serve`
// from this process. stdout, if not nil, receives the instance's trace.
func (s *Stack) Serve(ctx context.Context, settings Settings, stdout io.Writer) (*Instance, error) {
	addr := settings["LISTEN_ADDR"]
	if addr == "" {
		addr = FreeAddr()
	}
	dir, err := s.folder("instance-" + Port(addr))
	if err != nil {
		return nil, err
	}
	env := []string{"LISTEN_ADDR=" + addr}
	for _, pair := range os.Environ() {
		isGoSetting := strings.HasPrefix(pair, "GO")
		isForPostgres := strings.HasPrefix(pair, "PG") || strings.HasPrefix(pair, "HOME=") // for its credentials
		if isGoSetting || isForPostgres {
			env = append(env, pair)
		}
	}
	for name, value := range settings {
		env = append(env, name+"="+value)
	}
	instance := &Instance{Process: &Process{Name: "shop serve", Addr: addr, Dir: dir, Quit: syscall.SIGTERM}}
	instance.Command = func() *exec.Cmd {
		cmd := exec.CommandContext(context.Background(), s.shop, "serve")
		cmd.Env, cmd.Stdout = env, stdout
		if input, err := cmd.StdinPipe(); err == nil { // if no pipe can be opened, the start fails too
			instance.input.Store(&input)
		}
		return cmd
	}
	instance.Ready = func(ctx context.Context) error {
		_, err := Get(ctx, instance.URL()+"/readyz")
		return err
	}
	return instance, s.Start(ctx, instance.Process)
}
