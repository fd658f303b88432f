package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

const (
	insteadOfPassword = "a password is never an argument, which others could see: type it when asked, pipe it in, or give --password-file"
	maxPasswordBytes  = 1024
)

// newPassword reads a password from a file if there is one, or else from the
// command's input.
func (c *client) newPassword(ctx context.Context, file, user string) (string, error) {
	if file != "" && file != "-" {
		f, err := os.Open(file)
		if err != nil {
			return "", fmt.Errorf("--password-file: %w", err)
		}
		defer f.Close()
		return interruptible(ctx, func() (string, error) { return readPassword(f, file) })
	}
	if terminal, _ := c.in.(*os.File); isTerminal(terminal) {
		return c.askPassword(ctx, int(terminal.Fd()), user)
	}
	return interruptible(ctx, func() (string, error) { return readPassword(c.in, "standard input") })
}

// readPassword drops what an editor or echo adds: a byte order mark, and line endings.
func readPassword(r io.Reader, source string) (string, error) {
	text, err := io.ReadAll(io.LimitReader(r, 2*maxPasswordBytes))
	if err != nil {
		return "", fmt.Errorf("cannot read the password from %s: %w", source, err)
	}
	password := strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
	if err := checkPassword(password); err != nil {
		return "", fmt.Errorf("the password in %s %w", source, err)
	}
	return password, nil
}

// checkPassword refuses what is more likely an accident than a password that
// clients could be given.
func checkPassword(password string) error {
	switch {
	case password == "":
		return errors.New("is empty")
	case len(password) > maxPasswordBytes:
		return fmt.Errorf("has more than %d bytes", maxPasswordBytes)
	case !utf8.ValidString(password) || strings.Contains(password, "\x00"):
		return errors.New("is not UTF-8 text")
	case strings.ContainsAny(password, "\r\n"):
		return errors.New("has more than one line")
	case password != strings.TrimSpace(password):
		return errors.New("begins or ends with a space")
	case strings.ContainsFunc(password, unicode.IsControl):
		return errors.New("holds a control character")
	}
	return nil
}

func (c *client) askPassword(ctx context.Context, terminal int, user string) (string, error) {
	state, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(terminal, state) }() // an interrupted read leaves the echo off
	ask := func(prompt string) (string, error) {
		fmt.Fprint(c.log, prompt)
		defer fmt.Fprintln(c.log)
		return interruptible(ctx, func() (string, error) {
			typed, err := term.ReadPassword(terminal)
			return string(typed), err
		})
	}
	password, err := ask(fmt.Sprintf("New password for %s: ", printable(user)))
	if err != nil {
		return "", err
	}
	if err := checkPassword(password); err != nil {
		return "", fmt.Errorf("the password %w", err)
	}
	again, err := ask("The same again: ")
	if err == nil && again != password {
		err = errors.New("the two passwords differ, and nothing was changed")
	}
	return password, err
}

// interruptible stops waiting for read when ctx ends. A read cannot be cancelled,
// and ends with the process.
func interruptible(ctx context.Context, read func() (string, error)) (string, error) {
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
