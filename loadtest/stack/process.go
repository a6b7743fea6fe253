package stack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// A Process is one server that can be frozen, killed and started again on the same address.
type Process struct {
	Name string
	Addr string

	Dir     string // holds its log and its data
	Command func() *exec.Cmd
	Ready   func(context.Context) error
	Quit    syscall.Signal // asks for an orderly stop
	Orphan  syscall.Signal // sent by the kernel if we die; SIGKILL when zero

	mu     sync.Mutex
	cmd    *exec.Cmd
	exited chan struct{}
	// frozen lists the children that were frozen with the process, and that are thawed or killed with it.
	frozen []int
}

// Start starts the processes concurrently, since a member of a quorum cannot become ready alone. Close stops them.
func (s *Stack) Start(ctx context.Context, processes ...*Process) error {
	s.mu.Lock()
	s.processes = append(s.processes, processes...)
	s.mu.Unlock()
	group, ctx := errgroup.WithContext(ctx)
	for _, p := range processes {
		group.Go(func() error { return p.Start(ctx) })
	}
	return group.Wait()
}

// Start runs the process and waits until it serves.
func (p *Process) Start(ctx context.Context) error {
	exited, err := p.spawn()
	if err != nil {
		return fmt.Errorf("starting %s: %w", p.Name, err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	errExited := errors.New("it exited")
	go func() {
		select {
		case <-exited:
			cancel(errExited)
		case <-ctx.Done():
		}
	}()
	err = Await(ctx, p.Name, p.Ready)
	if err != nil {
		log := p.Log()
		return fmt.Errorf("%w\n%s", err, log[max(0, len(log)-1500):])
	}
	return nil
}

func (p *Process) spawn() (<-chan struct{}, error) {
	log, err := os.OpenFile(filepath.Join(p.Dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := p.Command()
	cmd.Stderr = log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	superviseChild(cmd, p.Orphan)

	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The parent-death signal follows the thread that forked, not the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait()
			close(exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cmd, p.exited = cmd, exited
	return exited, nil
}

// superviseChild puts cmd in its own process group, so that Ctrl-C does not reach it and the stack chooses the order
// of stopping. If this process dies, the kernel sends cmd the orphan signal, or SIGKILL if that is zero.
func superviseChild(cmd *exec.Cmd, orphan syscall.Signal) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	if orphan == 0 {
		orphan = syscall.SIGKILL
	}
	dieWithParent(cmd.SysProcAttr, orphan)
}

// signal sends sig to the process. It returns a channel that closes when the process has exited.
func (p *Process) signal(sig syscall.Signal) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cmd == nil {
		// A process that was never started counts as exited.
		exited := make(chan struct{})
		close(exited)
		return exited
	}
	if sig == syscall.SIGCONT || sig == syscall.SIGKILL {
		for _, child := range p.frozen {
			_ = syscall.Kill(child, sig)
		}
		p.frozen = nil
	}
	_ = p.cmd.Process.Signal(sig) // fails only if it has exited already
	return p.exited
}

// Freeze suspends the process with SIGSTOP. Its connections stay open.
func (p *Process) Freeze() { p.signal(syscall.SIGSTOP) }

// FreezeChildren suspends other processes. They are later thawed or killed together with p.
func (p *Process) FreezeChildren(pids []int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.frozen = append(p.frozen, pids...)
	for _, child := range pids {
		_ = syscall.Kill(child, syscall.SIGSTOP)
	}
}

// Thaw lets a frozen process go on.
func (p *Process) Thaw() { p.signal(syscall.SIGCONT) }

// Kill is kill -9.
func (p *Process) Kill() { <-p.signal(syscall.SIGKILL) }

// Stop asks the process to end, and kills it if it has not after 20 seconds.
func (p *Process) Stop() {
	p.Thaw()
	select {
	case <-p.signal(p.Quit):
	case <-time.After(20 * time.Second):
		p.Kill()
	}
}

// Wipe kills the process and starts it again with none of its data.
func (p *Process) Wipe(ctx context.Context) error {
	p.Kill()
	err := os.RemoveAll(filepath.Join(p.Dir, "data"))
	if err != nil {
		return err
	}
	return p.Start(ctx)
}

// PID is the process id since the latest start.
func (p *Process) PID() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cmd.Process.Pid
}

// Running reports whether the latest start has not yet ended.
func (p *Process) Running() bool {
	select {
	case <-p.signal(0):
		return false
	default:
		return true
	}
}

// Ping runs the readiness check that Start waits for.
func (p *Process) Ping(ctx context.Context) error { return p.Ready(ctx) }

// ExitCode waits for the process to end. It is -1 after a fatal signal.
func (p *Process) ExitCode() int {
	<-p.signal(0)
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cmd.ProcessState.ExitCode()
}

// Log is what the process has logged since its latest start.
func (p *Process) Log() string {
	log, _ := os.ReadFile(filepath.Join(p.Dir, "log"))
	return string(log)
}

// A Group is the members of one replicated service.
type Group []*Process

// Addrs lists the members' client addresses.
func (g Group) Addrs() []string {
	addrs := make([]string, len(g))
	for i, p := range g {
		addrs[i] = p.Addr
	}
	return addrs
}

// leader waits until one member says that it leads.
func (g Group) leader(ctx context.Context, leads func(context.Context, *Process) bool) (*Process, error) {
	var found *Process
	err := Await(ctx, "a leader", func(ctx context.Context) error {
		for _, p := range g {
			if leads(ctx, p) {
				found = p
				return nil
			}
		}
		return errors.New("no member leads")
	})
	return found, err
}
