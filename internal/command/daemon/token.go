package daemon

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"

	"github.com/sluice/sluice/internal/config"
)

// adoptToken puts the configured token in force. Without one it makes one, which lasts over reloads.
func (d *Daemon) adoptToken(cfg *config.Config) {
	switch {
	case cfg.Admin.Token != "":
		d.madeToken = false
		d.token.Store(&cfg.Admin.Token)
		d.removeTokenFile()
	case cfg.Admin.Listen != "" && !d.madeToken:
		token := rand.Text()
		d.madeToken = true
		d.token.Store(&token)
		d.handOver(token)
	}
}

func (d *Daemon) handOver(token string) {
	if d.options.ShowsToken {
		// A browser does not send the fragment, so it reaches no log on the way.
		fmt.Fprintf(d.options.Stdout, "Dashboard: %s/#token=%s\n", d.AdminURL, token)
		return
	}
	// Only this user can read the file. A container's root may be read-only, but its state folder is not.
	file, err := os.CreateTemp(os.Getenv(config.StateDirVariable), "sluice-admin-token-")
	if err == nil {
		d.tokenFile = file.Name()
		_, err = file.WriteString(token)
		err = cmp.Or(err, file.Close())
	}
	if err != nil {
		d.logger.Error("cannot write the admin token that was made, so nobody can use the admin API; set admin.token", "error", err)
	} else {
		d.logger.Info("made an admin token", "file", d.tokenFile, "dashboard", d.AdminURL)
	}
}

func (d *Daemon) stopUsingToken() {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	d.removeTokenFile()
}

func (d *Daemon) removeTokenFile() {
	if d.tokenFile != "" {
		_ = os.Remove(d.tokenFile) // its token is void either way
		d.tokenFile = ""
	}
}
