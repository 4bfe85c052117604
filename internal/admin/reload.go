package admin

import (
	"errors"
	"net/http"

	"github.com/sluice/sluice/internal/config"
)

func (a *api) reload(call) (any, *Problem) {
	err := a.Reload()
	if _, badFile := errors.AsType[config.Errors](err); badFile {
		return nil, problemf(http.StatusUnprocessableEntity, "%v", err)
	} else if err != nil {
		return nil, problemf(http.StatusConflict, "%v", err)
	}
	return map[string]bool{"reloaded": true}, nil
}
