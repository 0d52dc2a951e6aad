from stages.cli import main

main(prog_name="aoi")
