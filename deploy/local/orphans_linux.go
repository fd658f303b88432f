package main

import "syscall"

// endWithParent leaves no broker behind if this process is killed.
func endWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
