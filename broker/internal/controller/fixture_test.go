package controller

import (
	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/config"
)

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func defaults(t rapid.TB, overrides ...string) *config.Broker {
	settings, err := config.Load("", nil, overrides)
	check(t, err)
	return settings
}
