package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/identity"
)

func newKey() *cobra.Command {
	cmd := &cobra.Command{Use: "new ID", Short: "Print a new API key once, and its entry for clients", Args: cobra.ExactArgs(1)}
	plan := cmd.Flags().String("plan", "", "the client's `plan`")
	tenant := cmd.Flags().String("tenant", "", "the client's `tenant`")
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id, key := strings.TrimSpace(args[0]), identity.NewAPIKey()
		if all := id + *plan + *tenant; id == "" || !utf8.ValidString(all) || strings.ContainsFunc(all, unicode.IsControl) {
			return errors.New("an ID, a plan and a tenant are each one line of text")
		}
		hash := fmt.Sprintf("%x", sha256.Sum256([]byte(key)))
		entry := "{id: " + yamlText(id) + ", key_sha256: " + hash
		if *plan != "" {
			entry += ", plan: " + yamlText(*plan)
		}
		if *tenant != "" {
			entry += ", tenant: " + yamlText(*tenant)
		}
		entry += "}"
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]string{"id": id, "key": key, "key_sha256": hash, "entry": entry})
		}
		fmt.Fprintf(cmd.OutOrStdout(), "The key, which is shown only this once:\n\n  %s\n\nIts entry for identity.api_keys.clients:\n\n  - %s\n", key, entry)
		return nil
	}
	group := &cobra.Command{Use: "key", Short: "Issue API keys", Args: cobra.NoArgs, RunE: needsSubcommand}
	group.AddCommand(cmd)
	return group
}

func needsSubcommand(cmd *cobra.Command, _ []string) error {
	return fmt.Errorf("%s needs a subcommand; see %[1]s --help", cmd.CommandPath())
}

// yamlText quotes text, unless it is a plain word, so that the configuration reads it back as it is.
func yamlText(text string) string {
	plain := !strings.EqualFold(text, "null") && unicode.IsLetter([]rune(text)[0]) &&
		!strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_' })
	if plain {
		return text
	}
	return strconv.Quote(strings.ReplaceAll(text, "${env:", "$${env:"))
}
