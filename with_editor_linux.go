package main

import "syscall"

const editorGetMode, editorSetMode, editorNoKey = syscall.TCGETS, syscall.TCSETS, 0
