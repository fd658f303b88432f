package cli

import (
	"github.com/firn/firn/broker/internal/config/units"
	"github.com/firn/firn/broker/internal/words"
)

const unlimited = units.Unlimited

var (
	formatDuration = words.Duration
	formatSize     = words.Size
)
