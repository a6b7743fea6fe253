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

	// Dir is the folder of the process's log and data.
	Dir string
	// Command returns a new command for each start.
	Command func() *exec.Cmd
	// Ready is the readiness check. It returns nil once the process accepts requests.
	Ready func(context.Context) error
	// StopSignal is the signal that Stop sends first.
	StopSignal syscall.Signal
	// ParentDeathSignal is the signal that the kernel sends to the process if its parent dies. Zero means SIGKILL.
	ParentDeathSignal syscall.Signal

	mu     sync.Mutex
	cmd    *exec.Cmd
	exited chan struct{}
	// frozenChildren lists the children that were frozen with the process, and that are thawed or killed with it.
	frozenChildren []int
}

// Start starts the processes concurrently, since a member of a quorum cannot become ready alone. Stack.Close stops
// them.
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

// Start starts the process and waits until it is ready. If that fails, the error includes the end of its log.
func (p *Process) Start(ctx context.Context) error {
	exited, err := p.spawn()
	if err != nil {
		return fmt.Errorf("starting %s: %w", p.Name, err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	errExited := errors.New("the process exited")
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
		logTail := log[max(0, len(log)-1500):]
		return fmt.Errorf("%w\n%s", err, logTail)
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
	superviseChild(cmd, p.ParentDeathSignal)

	started, exited := make(chan error), make(chan struct{})
	go func() {
		// Linux sends the parent-death signal when the thread that started the child exits, even if the rest of the
		// process continues. Locking the thread keeps it alive until the child has exited.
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

// superviseChild puts cmd in its own process group, so that Ctrl-C does not reach cmd and the stack can stop processes
// in order. If the calling process dies, the kernel sends cmd parentDeathSignal, or SIGKILL if that is zero.
func superviseChild(cmd *exec.Cmd, parentDeathSignal syscall.Signal) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	if parentDeathSignal == 0 {
		parentDeathSignal = syscall.SIGKILL
	}
	dieWithParent(cmd.SysProcAttr, parentDeathSignal)
}

// signal sends sig to the process, and returns a channel that is closed when the process has exited. SIGCONT and
// SIGKILL also go to frozenChildren. Signal 0 has no effect on the process, so signal(0) only returns the channel.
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
		for _, child := range p.frozenChildren {
			_ = syscall.Kill(child, sig)
		}
		p.frozenChildren = nil
	}
	_ = p.cmd.Process.Signal(sig) // fails only if it has exited already
	return p.exited
}

// Freeze suspends the process with SIGSTOP. Its connections stay open.
func (p *Process) Freeze() { p.signal(syscall.SIGSTOP) }

// FreezeChildren suspends the processes with the given IDs, which belong to p's server. They are later thawed or killed
// together with p.
func (p *Process) FreezeChildren(pids []int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.frozenChildren = append(p.frozenChildren, pids...)
	for _, child := range pids {
		_ = syscall.Kill(child, syscall.SIGSTOP)
	}
}

// Thaw resumes a frozen process with SIGCONT.
func (p *Process) Thaw() { p.signal(syscall.SIGCONT) }

// Kill sends SIGKILL and waits for the process to exit.
func (p *Process) Kill() { <-p.signal(syscall.SIGKILL) }

// Stop sends StopSignal and waits for the process to exit. After 20 seconds it kills the process.
func (p *Process) Stop() {
	p.Thaw()
	select {
	case <-p.signal(p.StopSignal):
	case <-time.After(20 * time.Second):
		p.Kill()
	}
}

// Wipe kills the process, removes its folder "data", and starts the process again. Wipe is for a server that persists
// nothing elsewhere, and that can start without that folder. A member of a ZooKeeper ensemble cannot start without it.
func (p *Process) Wipe(ctx context.Context) error {
	p.Kill()
	err := os.RemoveAll(filepath.Join(p.Dir, "data"))
	if err != nil {
		return err
	}
	return p.Start(ctx)
}

// PID returns the process ID from the latest start.
func (p *Process) PID() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cmd.Process.Pid
}

// IsRunning reports whether the process has been started and has not exited since.
func (p *Process) IsRunning() bool {
	select {
	case <-p.signal(0):
		return false
	default:
		return true
	}
}

// Ping runs the readiness check that Start waits for.
func (p *Process) Ping(ctx context.Context) error { return p.Ready(ctx) }

// ExitCode waits for the process to exit, and returns its status, or -1 if a signal killed it.
func (p *Process) ExitCode() int {
	<-p.signal(0)
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cmd.ProcessState.ExitCode()
}

// Log returns what the process has logged since its latest start.
func (p *Process) Log() string {
	log, _ := os.ReadFile(filepath.Join(p.Dir, "log"))
	return string(log)
}

// A Group is the processes that make up one lock server or database, such as an etcd cluster or Redlock's nodes.
type Group []*Process

// Addrs lists the members' client addresses.
func (g Group) Addrs() []string {
	addrs := make([]string, len(g))
	for i, p := range g {
		addrs[i] = p.Addr
	}
	return addrs
}

// awaitLeader waits until isLeader is true for a member, and returns that member.
func (g Group) awaitLeader(ctx context.Context, isLeader func(context.Context, *Process) bool) (*Process, error) {
	var found *Process
	err := Await(ctx, "a leader", func(ctx context.Context) error {
		for _, p := range g {
			if isLeader(ctx, p) {
				found = p
				return nil
			}
		}
		return errors.New("no member is the leader")
	})
	return found, err
}
