package redisstore

import (
	"embed"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/meter"
)

//go:embed lua/*.lua
var luaFiles embed.FS

// luaOrder lists the script's parts. Each uses only those before it.
var luaOrder = []string{"input", "arith", "plain", "format", "bucket", "change", "op", "batch"}

// luaConstants replace each meter.Name in the script. A literal costs nothing,
// whereas a Lua variable is built anew on every call.
var luaConstants = map[string]int64{
	"MaxLimits": meter.MaxLimits, "MaxTokens": meter.MaxTokens, "MaxBalance": meter.MaxBalance,
	"MinPeriod": meter.MinPeriod, "MaxPeriod": meter.MaxPeriod, "MaxWait": meter.MaxWait,
	"MaxInstant": meter.MaxInstant, "MaxClockGap": meter.MaxClockGap, "CreditKeep": meter.CreditKeep,

	"Greedy": int64(meter.Greedy), "Interval": int64(meter.Interval), "Aligned": int64(meter.Aligned),
	"Proportional": int64(meter.Proportional), "Additive": int64(meter.Additive), "Afresh": int64(meter.Afresh),

	"Take": int64(meter.Take), "Peek": int64(meter.Peek), "TakeUpTo": int64(meter.TakeUpTo),
	"Reserve": int64(meter.Reserve), "Charge": int64(meter.Charge), "Pause": int64(meter.Pause),
	"Credit": int64(meter.Credit), "Reset": int64(meter.Reset), "Refund": int64(meter.Refund),
	"Release": int64(meter.Release), "Surcharge": int64(meter.Surcharge),
	"Inspect": int64(meter.Inspect), "Delete": int64(meter.Delete),
	"Lease": int64(meter.Lease), "LeaseShare": meter.LeaseShare,
}

// script is the Lua program, as arguments of EVAL and EVALSHA.
type script struct{ source, hash any }

var batchScript = sync.OnceValue(func() script {
	var parts strings.Builder
	for _, name := range luaOrder {
		part, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(fmt.Sprintf("redisstore: the script's part %q is not embedded", name))
		}
		parts.Write(part)
	}
	source := regexp.MustCompile(`\bmeter\.[A-Z]\w*`).ReplaceAllStringFunc(parts.String(), func(name string) string {
		if value, known := luaConstants[strings.TrimPrefix(name, "meter.")]; known {
			return strconv.FormatInt(value, 10)
		}
		return name
	})
	return script{source: source, hash: redis.NewScript(source).Hash()}
})
