package outside

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// commandTimeout bounds a command that should end, and the time that an instance takes to listen.
var commandTimeout = time.Minute

// A group is a shell command and every process that it starts. The command is often a wrapper, such as `npm start`,
// so signals go to its whole process group.
type group struct {
	id int
	// exited closes when the shell has ended. err is then the shell's exit error.
	exited chan struct{}
	err    error
	// reaper kills the group when the reaper's input closes.
	// The kernel closes that input even if this process is ended by kill -9.
	reaper      *exec.Cmd
	reaperInput io.WriteCloser
}

func shell(script string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), "sh", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// startGroup starts a command in this process's environment, overridden by env. The caller kills the group.
func startGroup(command string, env []string, stdout, stderr io.Writer) (*group, error) {
	g := &group{exited: make(chan struct{}), reaper: shell(`read group && { read end; kill -s KILL -- "-$group"; }`)}
	input, err := g.reaper.StdinPipe()
	if err != nil {
		return nil, err
	}
	err = g.reaper.Start()
	if err != nil {
		return nil, err
	}
	g.reaperInput = input

	cmd := shell(command)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	cmd.WaitDelay = time.Second // a child that outlives the shell may keep the output open
	err = cmd.Start()
	if err != nil {
		return nil, errors.Join(err, input.Close(), g.reaper.Wait())
	}
	g.id = cmd.Process.Pid
	go func() {
		defer close(g.exited)
		g.err = cmd.Wait()
	}()
	_, err = fmt.Fprintln(input, g.id)
	return g, err
}

// signal ignores the error of kill, which fails only if every process of the group has ended.
func (g *group) signal(sig syscall.Signal) { _ = syscall.Kill(-g.id, sig) }

func (g *group) running() bool {
	select {
	case <-g.exited:
		return false
	default:
		return true
	}
}

func (g *group) killed() bool { return g.reaper.ProcessState != nil }

// kill is kill -9, which also ends a frozen process. It may be called again.
func (g *group) kill() {
	if g.killed() {
		return
	}
	g.signal(syscall.SIGKILL)
	_ = g.reaperInput.Close()
	_ = g.reaper.Wait() // the reaper fails if the group has already ended
	<-g.exited
}

// runCommand runs the command of a flag to its end, and returns its standard output.
func runCommand(ctx context.Context, flag, command string, env []string) (string, error) {
	var stdout, stderr tail
	g, err := startGroup(command, env, &stdout, &stderr)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	var failure string
	select {
	case <-g.exited:
		if g.err != nil && !errors.Is(g.err, exec.ErrWaitDelay) {
			failure = "failed with " + g.err.Error()
		}
	case <-time.After(commandTimeout):
		failure = fmt.Sprintf("did not end within %s; it must do its work and exit, and ask for nothing",
			commandTimeout)
	case <-ctx.Done():
		failure = "was interrupted"
	}
	g.kill()
	if failure != "" {
		return "", fmt.Errorf("%s %s.%s", flag, failure, quoteOutput(string(stdout)+string(stderr)))
	}
	return string(stdout), nil
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const kept = 64 << 10
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-kept):]
	return len(p), nil
}

// ending returns the last lines of some output.
func ending(output string) string {
	const mostLines, mostBytes = 15, 2000
	lines := strings.Split(strings.TrimSpace(output[max(0, len(output)-mostBytes):]), "\n")
	return strings.ToValidUTF8(strings.Join(lines[max(0, len(lines)-mostLines):], "\n"), "?")
}

func quoteOutput(output string) string {
	if strings.TrimSpace(output) == "" {
		return " It printed nothing."
	}
	return " Its output ends:\n    " + strings.ReplaceAll(ending(output), "\n", "\n    ")
}
