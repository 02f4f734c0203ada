package native

import (
	"encoding/json"
	"log"
	"os"

	"github.com/tacho/tacho/sdk"
)

// Finding is a line of "tacho doctor". One with a Fix is a warning or, if it is Fatal, stops a load.
type Finding struct {
	Text, Fix string
	Fatal     bool
	// Subject, if set, names what the finding is about. Only the first finding on a subject is shown, as a measurement
	// differs each time.
	Subject string
}

// DoctorIfAsked answers "tacho doctor" and exits, if that started the program. The request has a model's
// devices and options, and no source. diagnose must download and write nothing.
func DoctorIfAsked(diagnose func(sdk.OpenRequest) []Finding) {
	if len(os.Args) != 3 || os.Args[1] != "doctor" {
		return
	}
	var r sdk.OpenRequest
	if err := json.Unmarshal([]byte(os.Args[2]), &r); err != nil {
		log.Fatal(err)
	}
	if err := json.NewEncoder(os.Stdout).Encode(diagnose(r)); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}
