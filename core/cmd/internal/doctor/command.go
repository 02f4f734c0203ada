package doctor

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/cmd/internal/setup"
	"github.com/tacho/tacho/core/config"
)

// Command returns "doctor", which reports that version of Tacho.
func Command(version string) *cobra.Command {
	s := subject{Version: version}
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the hardware, runtime, kernels, engines and folders",
		Long: "Check the hardware, runtime, kernels, engines and folders, and with --config the file and its models.\n\n" +
			"It downloads nothing, names a fix for each problem, and exits with 1 if one stops the server or a model.",
		Example: "  tacho doctor\n  tacho doctor --config tacho.hcl",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			o := setup.AsServed(config.Options{File: s.File})
			s.File, o.NoModels = o.File, o.File == "" && !o.OneModel()
			s.Config, s.ConfigErr = setup.LoadConfig(command.Context(), o)
			return run(command.Context(), os.Stdout, s)
		},
	}
	command.Flags().StringVarP(&s.File, "config", "c", "", "also check this HCL `FILE`, and its models")
	return command
}
