from kernelsweep.cli.app import main

main()
