// Scripted is the deploy gate with a scripted model. It needs no key and links no
// provider's SDK, so it is the quickest first run.
//
//	go run ./examples/deploygate/scripted "ship v2.3"
//	go run ./examples/deploygate/scripted -approve
package main

import (
	"github.com/fermata/fermata/examples/deploygate/internal/command"
	"github.com/fermata/fermata/internal/demo/deploygate"
)

func main() {
	command.Main("./examples/deploygate/scripted", deploygate.Scripted(), "scripted. For a real one, run ./examples/deploygate with a key.")
}
