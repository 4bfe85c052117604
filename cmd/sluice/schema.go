package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/pgstore"
)

func newSchema() *cobra.Command {
	cmd := &cobra.Command{Use: "schema", Short: "Print the SQL that creates the PostgreSQL store's table", Args: cobra.NoArgs}
	table := cmd.Flags().String("table", "", "the table's `name`, or schema.name (default sluice_buckets)")
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		sql, err := pgstore.Schema(*table)
		if err != nil {
			return err
		}
		security, _ := pgstore.RowSecurity(*table) // the name is valid
		if sql += security; *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]string{"sql": sql})
		}
		fmt.Fprintln(cmd.OutOrStdout(), strings.TrimSpace(sql))
		return nil
	}
	return cmd
}
