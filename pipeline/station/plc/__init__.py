"""What a station tells the PLC, and how: triggers, the verdict signal and Modbus TCP."""
