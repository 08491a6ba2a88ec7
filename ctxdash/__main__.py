from ctxdash.cli.main import main

main()
