// A library that computes on a goroutine's small stack, among the stacks of parked goroutines.
package main

import "C"

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"
)

var changed, ended atomic.Int32

//go:noinline
func descend(depth int, atBottom func()) {
	var locals [16]int
	for i := range locals {
		locals[i] = depth + i
	}
	if depth > 0 {
		descend(depth-1, atBottom)
	} else {
		atBottom()
	}
	for i := range locals {
		if locals[i] != depth+i {
			changed.Add(1)
		}
	}
}

// Work returns how many local variables had changed by the end of its input.
//
//export Work
func Work(depth C.int) C.int {
	const neighbours = 32
	step, wake := make(chan bool), make(chan bool)
	for i := 0; i < neighbours; i++ {
		go func() {
			descend(int(depth), func() { step <- true; <-wake })
			step <- true
		}()
		<-step
	}
	go func() {
		fmt.Println("ready")
		io.Copy(io.Discard, os.Stdin)
		ended.Store(1)
	}()
	descend(int(depth), func() {
		for ended.Load() == 0 {
		}
	})
	close(wake)
	for i := 0; i < neighbours; i++ {
		<-step
	}
	return C.int(changed.Load())
}

func main() {}
