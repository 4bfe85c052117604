package pgstore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/pgstore"
)

func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	store, err := pgstore.New(pool, pgstore.Config{Locking: pgstore.Advisory})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close(ctx)

	limiter, err := sluice.NewLimiter(sluice.Config{Name: "api", Policy: sluice.MustParsePolicy("100/min"), Store: store})
	if err != nil {
		log.Fatal(err)
	}
	d, err := limiter.Take(ctx, "alice", 1)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(d.Allowed(), d.Remaining())
}

func ExampleSchema() {
	schema, err := pgstore.Schema("limits.buckets")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(schema)
	// Output:
	// CREATE TABLE IF NOT EXISTS "limits"."buckets" (
	//     key        text COLLATE "C" PRIMARY KEY,
	//     state      bytea NOT NULL,
	//     expires_at timestamptz NOT NULL
	// ) WITH (fillfactor = 70);
}

func ExampleRowSecurity() {
	statements, err := pgstore.RowSecurity("limits.buckets")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(statements)
	// Output:
	// ALTER TABLE "limits"."buckets" ENABLE ROW LEVEL SECURITY;
	// DROP POLICY IF EXISTS sluice ON "limits"."buckets";
	// CREATE POLICY sluice ON "limits"."buckets" USING (current_user NOT IN ('anon', 'authenticated'));
}
