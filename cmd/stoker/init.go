package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cache-stoker/stoker/internal/cli/infer"
	"github.com/cache-stoker/stoker/internal/display"
)

func (c *cli) initCommand() *cobra.Command {
	var opts infer.Options
	var server redisFlags
	cmd := &cobra.Command{
		Use:   "init [--table TABLE] [--key PATTERN]",
		Short: "Draft a configuration from the entries that an app has cached",
		Long: "Draft a configuration from the entries that an app has cached, and print it.\n" +
			"It finds the key patterns in a sample of Redis, and the tables whose rows they hold. It drafts all that it can, lists the rest\n" +
			"with the reason, and exits with 1 if it drafts nothing. Given --table or --key, it finds the other.\n" +
			"It writes nothing to either server. What the entries leave open is marked UNSURE, and follow writes no value on such a guess.\n" +
			"The draft holds no password: it reads $" + infer.DSNVariable + " or $" + infer.PostgresVariable + ", and $" + infer.PasswordVariable + ", as this command does.\n" +
			"For values that no query can write, such as pickles, joins or pages, it drafts a keyspace that deletes a key when its row changes.\n" +
			"Given both --table and --key, it takes your word that they belong together. It then exits with 1, and still prints the draft,\n" +
			"if that cannot be run as it is, as when it matches none of the sampled values.",
		Example: "  stoker init --redis 127.0.0.1:6379 > stoker.hcl\n" +
			"  stoker init --redis 127.0.0.1:6379 --table tb_shop --key 'cache:shop:<id>' > stoker.hcl",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if opts.Redis, err = server.options(); err != nil {
				return err
			}
			// What comes before a DSN's last @ is the user and, after a colon, the password.
			login := strings.Replace(opts.DSN[:max(strings.LastIndex(opts.DSN, "@"), 0)], "://", "", 1)
			opts.SecretDSN = opts.DSN == "" || strings.Contains(login, ":") || strings.Contains(opts.DSN, "password")
			opts.DSN = cmp.Or(opts.DSN, os.Getenv(infer.DSNVariable), os.Getenv(infer.PostgresVariable))
			if opts.DSN == "" {
				return misused("there is no DSN; set $%s or --dsn, or for PostgreSQL $%s", infer.DSNVariable, infer.PostgresVariable)
			}
			if opts.Table != "" && opts.Key != "" {
				err = c.draftOne(cmd.Context(), opts)
			} else {
				err = c.draftAll(cmd.Context(), opts)
			}
			switch {
			case err == nil:
				return nil
			case errors.Is(err, infer.ErrInput):
				return usageError{inTermsOfFlags(err)}
			default:
				return inTermsOfFlags(err)
			}
		},
	}
	server.addTo(cmd)
	flags := cmd.Flags()
	flags.StringVar(&opts.DSN, "dsn", "", "the `DSN`, as user:password@tcp(host:3306)/database or postgres://user:password@host/database; also $"+infer.DSNVariable+" or $"+infer.PostgresVariable)
	flags.StringVar(&opts.Table, "table", "", "the `TABLE` or view whose rows are cached (default any whose rows the entries agree with)")
	flags.StringVar(&opts.Key, "key", "", "the keys' `PATTERN`, such as 'product:<id>', 'price:<tenant>:<sku>' or 'product:<id>:*' (default all that a sample shows)")
	flags.StringVar(&opts.IDColumn, "id-column", "", "the `COLUMN` that holds <id> (default the primary key, or else the columns in which the keys have rows)")
	flags.StringVar(&opts.Zone, "time-zone", "", "the app's `ZONE`, such as Asia/Shanghai, where the entries do not show it")
	return cmd
}

// draftOne writes its advice to stderr, since the draft itself usually goes to a file.
func (c *cli) draftOne(ctx context.Context, opts infer.Options) error {
	draft, err := infer.Run(ctx, opts)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(c.stdout, draft.Config); err != nil {
		return err
	}
	if draft.Unwritable == "" {
		fmt.Fprintf(c.stderr, "the sampled entries under this draft: %s\n", draft.Audit)
	} else {
		fmt.Fprintf(c.stderr, "Stoker cannot write these entries: %s\n", display.Line(draft.Unwritable))
		fmt.Fprintln(c.stderr, `the draft leaves the values to the app: it has follow { action = "delete" }; loader { writes = "app" } would have it fill the keys too`)
	}
	for _, guess := range draft.Unsure {
		fmt.Fprintf(c.stderr, "unsure of %s\n", display.Line(guess))
	}
	c.adviseOnSecrets(opts)
	return draft.Obstacle
}

func (c *cli) draftAll(ctx context.Context, opts infer.Options) error {
	found, err := infer.Discover(ctx, opts, func(coverage string) { fmt.Fprintln(c.stderr, coverage) })
	if err != nil {
		return err
	}
	if _, err := io.WriteString(c.stdout, found.Config); err != nil {
		return err
	}
	summarize(c.stderr, opts, found)
	if len(found.Drafted) == 0 {
		return errors.New("nothing was drafted. If the app has cached nothing yet, name both --table and --key")
	}
	c.adviseOnSecrets(opts)
	return nil
}

func (c *cli) adviseOnSecrets(opts infer.Options) {
	if opts.SecretDSN && os.Getenv(opts.Variable()) != opts.DSN {
		fmt.Fprintf(c.stderr, "the draft reads the DSN from $%s; export it\n", opts.Variable())
	}
	if os.Getenv(infer.PasswordVariable) != opts.Redis.Password {
		fmt.Fprintf(c.stderr, "the draft reads Redis's password from $%s; export it\n", infer.PasswordVariable)
	}
}
