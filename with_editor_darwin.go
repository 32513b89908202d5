package main

import "syscall"

const editorGetMode, editorSetMode, editorNoKey = syscall.TIOCGETA, syscall.TIOCSETA, 0xff
