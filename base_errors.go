// The one distinction among errors that every part makes.

package main

// A UsageError is a mistake in the command line or the config. The program exits with 2.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }
func (e UsageError) Unwrap() error { return e.Err }
