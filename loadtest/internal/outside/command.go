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

// commandTimeout limits the run time of --setup, --restock and --count, and the time until an instance listens.
var commandTimeout = time.Minute

// A processGroup is a shell command and every process that it starts. The command is often a wrapper, such as `npm
// start`, so signals are sent to the whole group.
type processGroup struct {
	id int
	// exited is closed when the shell has exited. err is then the shell's exit error.
	exited chan struct{}
	err    error
	// reaper is a helper process that kills the group when its standard input is closed. The kernel closes that pipe
	// even if `shop check` is killed with SIGKILL, so the group never outlives the check.
	reaper      *exec.Cmd
	reaperInput io.WriteCloser
}

func shell(script string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), "sh", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// startGroup starts a command in this process's environment, overridden by env. The caller kills the group.
func startGroup(command string, env []string, stdout, stderr io.Writer) (*processGroup, error) {
	// The reaper reads the group's id, and then blocks on a second read until the pipe is closed.
	const reaperScript = `read group && { read end; kill -s KILL -- "-$group"; }`
	g := &processGroup{exited: make(chan struct{}), reaper: shell(reaperScript)}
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
	if err != nil {
		g.signal(syscall.SIGKILL)
		return nil, errors.Join(err, input.Close(), g.reaper.Wait())
	}
	return g, nil
}

// signal ignores the error of syscall.Kill, which fails only if every process of the group has ended.
func (g *processGroup) signal(sig syscall.Signal) { _ = syscall.Kill(-g.id, sig) }

func (g *processGroup) isRunning() bool {
	select {
	case <-g.exited:
		return false
	default:
		return true
	}
}

// wasKilled reports whether kill has been called. The reaper's ProcessState is set by Wait, which only kill calls on a
// started group.
func (g *processGroup) wasKilled() bool { return g.reaper.ProcessState != nil }

// kill sends SIGKILL, which also ends a frozen process, and waits for the shell. It is safe to call more than once.
func (g *processGroup) kill() {
	if g.wasKilled() {
		return
	}
	g.signal(syscall.SIGKILL)
	_ = g.reaperInput.Close()
	_ = g.reaper.Wait() // the reaper fails if the group has already ended
	<-g.exited
}

// runCommand runs the shell command that the user gave in a flag, waits for it, and returns its standard output.
func runCommand(ctx context.Context, flag, command string, env []string) (string, error) {
	var stdout, stderr tailBuffer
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
		failure = fmt.Sprintf("did not end within %s; it must exit by itself, without prompting for input",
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

// A tailBuffer keeps the last 64 KiB that were written to it.
type tailBuffer []byte

func (t *tailBuffer) Write(p []byte) (int, error) {
	const kept = 64 << 10
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-kept):]
	return len(p), nil
}

// lastLines returns the last lines of a command's output.
func lastLines(output string) string {
	const maxLines, maxBytes = 15, 2000
	lines := strings.Split(strings.TrimSpace(output[max(0, len(output)-maxBytes):]), "\n")
	return strings.ToValidUTF8(strings.Join(lines[max(0, len(lines)-maxLines):], "\n"), "?")
}

func quoteOutput(output string) string {
	if strings.TrimSpace(output) == "" {
		return " It printed nothing."
	}
	return " Its output ends:\n    " + strings.ReplaceAll(lastLines(output), "\n", "\n    ")
}
