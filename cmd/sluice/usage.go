package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"os"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/api/admin"
	"github.com/sluice/sluice/internal/command/storecopy"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/stores"
	"github.com/sluice/sluice/internal/fleet"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/store/claim"
)

func newUsage() *cobra.Command {
	cmd := &cobra.Command{
		Use: "usage", Short: "Show what each key has used, from the ledger of a running gateway", Args: cobra.NoArgs,
		Example: "  sluice usage --key api_key:acme --by day\n  sluice usage --from 2027-01 --to 2027-02 --csv > january.csv",
	}
	filters := map[string]*string{
		"rule": cmd.Flags().String("rule", "", "only the rule of this `name`"),
		"key":  cmd.Flags().String("key", "", "only one `key`, such as api_key:acme"),
		"from": cmd.Flags().String("from", "", "the first `date` or month; by period, the periods that begin from then on"),
		"to":   cmd.Flags().String("to", "", "the first `date` or month that is left out"),
		"by":   cmd.Flags().String("by", "period", "a row for each `period`, day, plan or model, or several with commas"),
	}
	asJSON, asCSV := addJSONFlag(cmd), cmd.Flags().Bool("csv", false, "print CSV")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	runOnAdmin(cmd, func(client *admin.Client, _ []string) error {
		parameters := url.Values{"limit": {strconv.Itoa(exportPageRows)}}
		for name, value := range filters {
			if cmd.Flags().Changed(name) {
				parameters.Set(name, *value)
			}
		}
		q, err := ledger.ParseQuery(parameters)
		if err != nil {
			return err
		}
		var out usageWriter = &usageTable{out: cmd.OutOrStdout(), columns: ledger.Columns(q)}
		if *asJSON {
			out = &usageJSON{out: cmd.OutOrStdout()}
		} else if *asCSV {
			out = ledger.NewCSV(cmd.OutOrStdout(), q)
		}
		for {
			page, err := client.Usage(cmd.Context(), parameters)
			if err == nil {
				err = out.Write(page.Usage, page.Cursor == nil)
			}
			if err != nil || page.Cursor == nil {
				return err
			}
			parameters.Set("cursor", *page.Cursor)
		}
	})
	cmd.AddCommand(newUsageEvents(), newUsageImport(), newUsageRestore(), newUsageSchema())
	return cmd
}

func newUsageEvents() *cobra.Command {
	cmd := &cobra.Command{Use: "events", Short: "List the events that their receiver has not accepted, or send them again", Args: cobra.NoArgs}
	resend, id := cmd.Flags().Bool("resend", false, "send them again"), cmd.Flags().String("id", "", "with --resend, send only the event of this `id`, even if it was accepted")
	asJSON := addJSONFlag(cmd)
	runOnAdmin(cmd, func(client *admin.Client, _ []string) error {
		out := cmd.OutOrStdout()
		if *resend {
			resent, err := client.Resend(cmd.Context(), *id)
			if err == nil && *asJSON {
				return printJSON(out, resent)
			} else if err == nil {
				fmt.Fprintf(out, "Events that will be sent again: %d.\n", resent.Resent)
			}
			return err
		} else if *id != "" {
			return errors.New("--id needs --resend")
		}
		failed, err := client.FailedEvents(cmd.Context())
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(out, failed)
		}
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		for _, e := range failed.Events {
			state := map[bool]string{false: "still tried", true: "given up"}[e.GivenUp]
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", e.ID, e.Type, asText(e.Rule), asText(e.Key), e.CreatedAt.Format(time.RFC3339), state, asText(e.LastError))
		}
		fmt.Fprintf(table, "Failed events: %d.\n", failed.Total)
		return table.Flush()
	})
	return cmd
}

// runOnLedger makes cmd work on the database itself, so that it needs no gateway.
func runOnLedger(cmd *cobra.Command, run func(cfg *config.Config, l *ledger.Ledger, args []string) error) {
	path := cmd.Flags().StringP("config", "c", "", "the gateway's configuration `file`")
	_ = cmd.MarkFlagRequired("config") // it exists
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		cfg, err := config.Load(*path, config.Options{})
		if err != nil {
			return err
		} else if cfg.Usage.URL == "" {
			return fmt.Errorf("%s keeps no usage", *path)
		}
		if (stores.Config{URL: cfg.Usage.URL}).IsMissingFile() {
			return fmt.Errorf("there is no %s", cfg.Usage.Redacted())
		}
		l, err := ledger.Open(cfg.Usage.Location, cfg.Usage.Settings, ledger.Options{Logger: slog.New(slog.DiscardHandler), Secret: cfg.Store.Secret()})
		if err != nil {
			return err
		}
		return errors.Join(run(cfg, l, args), l.Close(context.WithoutCancel(cmd.Context())))
	}
}

func newUsageImport() *cobra.Command {
	cmd := &cobra.Command{Use: "import LOG --config FILE", Short: "Add the usage that a replica has had to log; LOG may be - for standard input", Args: exactly(1)}
	runOnLedger(cmd, func(_ *config.Config, l *ledger.Ledger, args []string) error {
		log := cmd.InOrStdin()
		if args[0] != "-" {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			log = file
		}
		imported, err := l.Import(cmd.Context(), log)
		if imported == (ledger.Imported{}) && err == nil {
			return errors.New("no line of the log has usage; it must be the replica's standard error, and not compressed")
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Lines added: %d. Lines that the ledger had: %d.\n", imported.Added, imported.Known)
		return err
	})
	return cmd
}

func newUsageRestore() *cobra.Command {
	cmd := &cobra.Command{Use: "restore --config FILE", Short: "Rebuild the running quotas and the unspent credit from the ledger", Args: cobra.NoArgs}
	allRegions := cmd.Flags().Bool("all-regions", false, "also count what keys have used in the other stores that run beside this one")
	runOnLedger(cmd, func(cfg *config.Config, l *ledger.Ledger, _ []string) error {
		l.AllRegions = *allRegions
		served := cfg.ServedStore()
		if kind, _ := served.Kind(); kind == stores.Memory {
			return errors.New("the store is memory, which no other process can reach")
		}
		store, err := storecopy.OpenStore(cmd.Context(), served)
		if err != nil {
			return err
		}
		restored, err := restoreInto(cmd.Context(), store, cfg, l)
		if err = errors.Join(err, store.Close(context.WithoutCancel(cmd.Context()))); err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "Quotas in the ledger: %d. Restored: %d.\n", restored.Quotas, restored.Changed)
			if l.Failing() {
				fmt.Fprintln(cmd.ErrOrStderr(), "The counts lack a batch of the journal that cannot be read. A gateway's log names it.")
			}
		}
		return err
	})
	return cmd
}

// restoreInto also leaves the records by which a gateway knows that the store fits its file.
func restoreInto(ctx context.Context, store *stores.Store, cfg *config.Config, l *ledger.Ledger) (ledger.Restored, error) {
	records := fleet.RecordsOf(store.Store)
	if err := fleet.CheckSecret(ctx, records, cfg.Store.Secret(), func() (bool, error) { return store.HasKey(ctx, claim.HoldsHash) }); err != nil {
		return ledger.Restored{}, err
	}
	restored, err := l.Repair(ctx, store, time.Sleep)
	if restored.Changed == 0 {
		return restored, err
	}
	return restored, errors.Join(err, fleet.EditQuotas(ctx, records, func(names []string) ([]string, error) {
		for _, r := range cfg.Rules {
			if r.HasQuota && cfg.IsMetered(r) {
				names = append(names, r.StoredName())
			}
		}
		return names, nil
	}))
}

func newUsageSchema() *cobra.Command {
	cmd := &cobra.Command{Use: "schema", Short: "Print the SQL that creates the ledger on PostgreSQL", Args: cobra.NoArgs}
	table := cmd.Flags().String("table", ledger.DefaultTable, "the `name` in usage.table")
	cmd.RunE = func(*cobra.Command, []string) error {
		schema, err := ledger.Schema(*table)
		if err == nil {
			_, err = io.WriteString(cmd.OutOrStdout(), schema)
		}
		return err
	}
	return cmd
}
