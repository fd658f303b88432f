package harness

import "syscall"

// diesWithParent covers the exits that run no cleanup: a panic, a timeout, a kill.
func diesWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
