package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/command/storecopy"
)

func newStore() *cobra.Command {
	group := &cobra.Command{Use: "store", Short: "Back a store up, restore it, or move to another", Args: cobra.NoArgs, RunE: needsSubcommand}
	group.AddCommand(&cobra.Command{
		Use: "copy FROM TO", Short: "Merge every record of one store into another; each is a URL or a configuration file", Args: exactly(2),
		Example: "  sluice store copy sluice.yaml file:backup.db\n  sluice store copy file:backup.db postgres://app@db.internal/app",
		RunE:    copyStore,
	})
	return group
}

func copyStore(cmd *cobra.Command, args []string) error {
	from, err := storecopy.Find(args[0])
	if err != nil {
		return fmt.Errorf("FROM: %w", err)
	}
	to, err := storecopy.Find(args[1])
	if err != nil {
		return fmt.Errorf("TO: %w", err)
	}
	totals, err := storecopy.Run(cmd.Context(), from, to, cmd.ErrOrStderr())
	switch {
	case err != nil && cmd.Context().Err() != nil:
		return fmt.Errorf("interrupted after %d records; run the same command again to finish", totals.Records)
	case err != nil && totals.Records > 0:
		return fmt.Errorf("%w\nIt stopped after %d records; run the same command again to finish", err, totals.Records)
	case err != nil:
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Copied %s to %s.\nRecords: %d, of which %d changed the target. Overrides: %d.\n",
		from.Redacted(), to.Redacted(), totals.Records, totals.Written, totals.Overrides)
	return nil
}
