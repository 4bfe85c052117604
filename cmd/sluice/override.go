package main

import (
	"fmt"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/api/admin"
)

const notLasting = "The gateway is on the memory store, so overrides last only until its process ends."

func newOverride() *cobra.Command {
	group := &cobra.Command{
		Use: "override", Short: "Change one key's limit on every replica, with no deploy", Args: cobra.NoArgs, RunE: needsSubcommand,
		Example: "  sluice override set burst api_key:acme 500/s --ttl 12h --note migration\n  sluice override set per-client ip:203.0.113.0/24 blocked --ttl 1h",
	}
	set := &cobra.Command{Use: "set RULE KEY LIMIT", Short: "Give a key or a network a limit, several with commas between them, unlimited or blocked", Args: exactly(3)}
	ttl := set.Flags().String("ttl", "", "the `duration` that it lasts; without one, until it is removed")
	note := set.Flags().String("note", "", "a `text` that says why")
	force := set.Flags().Bool("force", false, "take the id of a client that has not been seen yet")
	runChange(set, func(client *admin.Client, args []string) (admin.Changed, error) {
		return client.SetOverride(set.Context(), admin.OverrideRequest{Rule: args[0], Key: args[1], Limit: args[2], TTL: *ttl, Note: *note, Force: *force})
	})
	remove := &cobra.Command{Use: "remove RULE KEY", Short: "Give a key its usual limit again", Args: exactly(2)}
	runChange(remove, func(client *admin.Client, args []string) (admin.Changed, error) {
		return client.RemoveOverride(remove.Context(), args[0], args[1])
	})
	group.AddCommand(set, newOverrideList(), remove)
	return group
}

func runChange(cmd *cobra.Command, change func(*admin.Client, []string) (admin.Changed, error)) {
	asJSON := addJSONFlag(cmd)
	runOnAdmin(cmd, func(client *admin.Client, args []string) error {
		changed, err := change(client, args)
		out := cmd.OutOrStdout()
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(out, changed)
		}
		what := "the override is removed"
		if changed.Limit != "" {
			what = "overridden " + until(changed.Override)
		}
		fmt.Fprintf(out, "%s, %s: %s. Its limits are now:\n", asText(changed.Rule), asText(changed.Key), what)
		for _, plan := range slices.Sorted(maps.Keys(changed.Limits)) {
			if plan == "" {
				fmt.Fprintf(out, "  %s\n", changed.Limits[plan])
			} else {
				fmt.Fprintf(out, "  on the plan %s: %s\n", asText(plan), changed.Limits[plan])
			}
		}
		for _, warning := range changed.Warnings {
			fmt.Fprintf(out, "Warning: %s.\n", warning)
		}
		if !changed.Lasting && changed.Limit != "" {
			fmt.Fprintln(out, notLasting)
		}
		return nil
	})
}

func newOverrideList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the overrides that were set at run time", Args: cobra.NoArgs}
	asJSON := addJSONFlag(cmd)
	runOnAdmin(cmd, func(client *admin.Client, _ []string) error {
		list, err := client.Overrides(cmd.Context())
		out := cmd.OutOrStdout()
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(out, list)
		}
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		for _, o := range list.Overrides {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", asText(o.Rule), asText(o.Key), asText(o.Limit), until(o), asText(o.Note))
		}
		if len(list.Overrides) == 0 {
			fmt.Fprintln(table, "There are no overrides, beside any in the file.")
		} else if !list.Lasting {
			fmt.Fprintln(table, notLasting)
		}
		return table.Flush()
	})
	return cmd
}

func until(o admin.Override) string {
	if o.ExpiresAt.IsZero() {
		return "until it is removed"
	}
	return "until " + o.ExpiresAt.Format(time.RFC3339)
}
