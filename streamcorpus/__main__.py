from streamcorpus.cli import main

main()
