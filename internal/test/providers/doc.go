// Package providers tests the model adapters, and the agent on top of them,
// against mocks of the providers.
//
// A mock refuses what its provider is documented or reported to refuse, in that
// provider's words, and streams its replies as that provider does. The rules are
// written from the provider's side, and share no code with the adapters.
package providers
