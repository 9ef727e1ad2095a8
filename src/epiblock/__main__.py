from epiblock.cli.app import main

main()
