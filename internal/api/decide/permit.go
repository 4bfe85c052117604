package decide

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/api/jsonapi"
	"github.com/sluice/sluice/internal/durations"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/response"
)

const (
	permitPrefix      = "sp1."
	defaultPermitTTL  = time.Minute
	longestPermitTTL  = time.Hour
	maxPermitKeyBytes = 1024
)

// permit says where a take's slots are, so that any replica can release them.
// Nothing signs it, as its holder could spend and refund any bucket anyway.
type permit struct {
	ID    int64  `json:"id"`
	Holds []hold `json:"holds"`
}

type hold struct {
	Rule string `json:"rule"`
	Key  string `json:"key"`
}

// newPermit returns the zero permit for a call that takes no slots.
func newPermit(c *call) (p permit) {
	for i := range c.charges {
		if charge := &c.charges[i]; charge.HoldsSlots() {
			p.Holds = append(p.Holds, hold{charge.Rule.Name, charge.Key})
		}
	}
	if p.Holds != nil {
		p.ID = engine.NewPermitID()
	}
	return p
}

func (p permit) String() string {
	text, _ := json.Marshal(p) // strings and integers always encode
	return permitPrefix + base64.RawURLEncoding.EncodeToString(text)
}

func parsePermit(text string) (p permit, ok bool) {
	encoded, found := strings.CutPrefix(strings.TrimSpace(text), permitPrefix)
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if !found || err != nil || json.Unmarshal(data, &p) != nil {
		return permit{}, false
	}
	return p, p.ID >= 1 && p.ID <= meter.MaxHolderID && len(p.Holds) <= maxClaims
}

func permitTTL(written any) (time.Duration, *response.Problem) {
	if written == nil {
		return defaultPermitTTL, nil
	}
	if text, isText := written.(string); isText {
		// No permit lasts for a month, so a capital M is not ambiguous here.
		written = strings.ToLower(text)
	}
	ttl, problem := jsonapi.ParseTTL(written)
	if problem == nil && (ttl < time.Millisecond || ttl > longestPermitTTL) {
		problem = response.Problemf(http.StatusBadRequest, "ttl must be from 1ms to 1h, not %s", durations.Format(ttl))
	}
	return ttl, problem
}

// Released is the answer of /v1/release.
type Released struct {
	// Degraded says that the store failed. The slots are then free once it is back, or else at the permit's ttl.
	Degraded bool `json:"degraded"`
}

func (s *Service) release(c jsonapi.Call) (any, *response.Problem) {
	var body struct {
		Permit string `json:"permit"`
	}
	if problem := c.Decode(&body); problem != nil {
		return nil, problem
	}
	p, ok := parsePermit(body.Permit)
	if !ok {
		return nil, response.Problemf(http.StatusBadRequest, "permit must be one that /v1/take returned")
	}
	var answer Released
	for _, h := range p.Holds {
		// A reload may have removed the rule, and its slots then limit nothing.
		if rule := s.app.Current().ByName[h.Rule]; rule != nil && rule.ReleasePermit(c.Context(), h.Key, p.ID) != nil {
			answer.Degraded = true
		}
	}
	return answer, nil
}
