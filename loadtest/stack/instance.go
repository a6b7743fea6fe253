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

// An Instance is one `shop serve` process.
type Instance struct {
	*Process
	stdin atomic.Pointer[io.WriteCloser]
}

// WriteStdin writes a line to the instance's standard input. It does nothing if the instance has exited.
func (i *Instance) WriteStdin(line string) {
	if stdin := i.stdin.Load(); stdin != nil {
		_, _ = io.WriteString(*stdin, line+"\n")
	}
}

// URL returns the instance's base URL.
func (i *Instance) URL() string { return "http://" + i.Addr }

// Serve starts an instance and waits until it is ready. Of the caller's environment, the instance inherits only HOME
// and the variables that begin with GO or PG. stdout, if not nil, receives the instance's standard output, which
// carries the trace.
func (s *Stack) Serve(ctx context.Context, settings Settings, stdout io.Writer) (*Instance, error) {
	addr := settings["LISTEN_ADDR"]
	if addr == "" {
		addr = FreeAddr()
	}
	dir, err := s.makeServerDir("instance-" + Port(addr))
	if err != nil {
		return nil, err
	}
	env := []string{"LISTEN_ADDR=" + addr}
	for _, pair := range os.Environ() {
		isGoSetting := strings.HasPrefix(pair, "GO")
		isForPostgres := strings.HasPrefix(pair, "PG") || strings.HasPrefix(pair, "HOME=") // HOME locates ~/.pgpass
		if isGoSetting || isForPostgres {
			env = append(env, pair)
		}
	}
	for name, value := range settings {
		env = append(env, name+"="+value)
	}
	instance := &Instance{
		Process: &Process{Name: "shop serve", Addr: addr, Dir: dir, StopSignal: syscall.SIGTERM},
	}
	instance.Command = func() *exec.Cmd {
		cmd := exec.CommandContext(context.Background(), s.shopBinary, "serve")
		cmd.Env, cmd.Stdout = env, stdout
		// The error is not reported here, because cmd.Start also fails if no pipe can be opened.
		stdin, err := cmd.StdinPipe()
		if err == nil {
			instance.stdin.Store(&stdin)
		}
		return cmd
	}
	instance.Ready = func(ctx context.Context) error {
		_, err := HTTPGet(ctx, instance.URL()+"/readyz")
		return err
	}
	return instance, s.Start(ctx, instance.Process)
}
