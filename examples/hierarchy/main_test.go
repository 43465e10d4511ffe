package main

func Example() {
	main()
	// Output:
	// Models: scripted.
	// Approving publish {"title":"Version 2"}
	// writer: The post is up.
	// blog: The blog is done.
	// chief: Version 2 is announced.
	// 6 model calls in all
}
