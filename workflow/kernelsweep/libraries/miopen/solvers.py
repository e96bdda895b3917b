"""The names of convolution solvers, as MIOpen's logs and find-db have them.

The C API gives only ids. MIOpen keeps those from release to release, and adds new ones at the end.
"""

_BY_ALGORITHM = {
    "Direct": """
        1:ConvAsm3x3U 2:ConvAsm1x1U 3:ConvAsm1x1UV2 5:ConvAsm5x10u2v2f1 6:ConvAsm5x10u2v2b1
        7:ConvAsm7x7c3h224w224k64u2v2p3q3f1 8:ConvOclDirectFwd11x11 9:ConvOclDirectFwdGen
        11:ConvOclDirectFwd 13:ConvOclDirectFwd1x1 16:ConvAsmBwdWrW3x3 17:ConvAsmBwdWrW1x1
        18:ConvOclBwdWrW2<1> 19:ConvOclBwdWrW2<2> 20:ConvOclBwdWrW2<4> 21:ConvOclBwdWrW2<8>
        22:ConvOclBwdWrW2<16> 23:ConvOclBwdWrW2NonTunable 24:ConvOclBwdWrW53 25:ConvOclBwdWrW1x1
        85:ConvDirectNaiveConvFwd 86:ConvDirectNaiveConvBwd 87:ConvDirectNaiveConvWrw
        185:ConvDepthwiseFwd2D 216:ConvDepthwiseFwd3D 217:ConvHipDirectFwd
    """,
    "Winograd": """
        14:ConvBinWinograd3x3U 15:ConvBinWinogradRxS 35:ConvWinograd3x3MultipassWrW<3-4>
        37:ConvBinWinogradRxSf3x2 38:ConvWinograd3x3MultipassWrW<3-5>
        39:ConvWinograd3x3MultipassWrW<3-6> 40:ConvWinograd3x3MultipassWrW<3-2>
        41:ConvWinograd3x3MultipassWrW<3-3> 42:ConvWinograd3x3MultipassWrW<7-2>
        43:ConvWinograd3x3MultipassWrW<7-3> 44:ConvWinograd3x3MultipassWrW<7-2-1-1>
        45:ConvWinograd3x3MultipassWrW<7-3-1-1> 46:ConvWinograd3x3MultipassWrW<1-1-7-2>
        47:ConvWinograd3x3MultipassWrW<1-1-7-3> 48:ConvWinograd3x3MultipassWrW<5-3>
        49:ConvWinograd3x3MultipassWrW<5-4> 53:ConvBinWinogradRxSf2x3 67:ConvMPBidirectWinograd<2-3>
        68:ConvMPBidirectWinograd<3-3> 69:ConvMPBidirectWinograd<4-3> 70:ConvMPBidirectWinograd<5-3>
        71:ConvMPBidirectWinograd<6-3> 75:ConvMPBidirectWinograd_xdlops<2-3>
        76:ConvMPBidirectWinograd_xdlops<3-3> 77:ConvMPBidirectWinograd_xdlops<4-3>
        78:ConvMPBidirectWinograd_xdlops<5-3> 79:ConvMPBidirectWinograd_xdlops<6-3>
        84:ConvBinWinogradRxSf2x3g1 139:ConvWinoFuryRxS<2-3> 180:ConvWinoRageRxS<2-3>
        186:TransposedConvBinWinograd3x3U 187:TransposedConvBinWinogradRxS
        188:TransposedConvBinWinogradRxSf2x3g1 189:TransposedConvWinoFuryRxS<2-3>
        191:TransposedConvMPBidirectWinograd<2-3> 192:TransposedConvMPBidirectWinograd<3-3>
        193:TransposedConvMPBidirectWinograd<4-3> 194:TransposedConvMPBidirectWinograd<5-3>
        195:TransposedConvMPBidirectWinograd<6-3>
        196:TransposedConvWinograd3x3MultipassWrW<3-2>
        197:TransposedConvWinograd3x3MultipassWrW<3-3>
        198:TransposedConvWinograd3x3MultipassWrW<3-4>
        199:TransposedConvWinograd3x3MultipassWrW<3-5>
        200:TransposedConvWinograd3x3MultipassWrW<3-6>
        201:TransposedConvWinograd3x3MultipassWrW<7-2>
        202:TransposedConvWinograd3x3MultipassWrW<7-3>
        203:TransposedConvWinograd3x3MultipassWrW<1-1-7-2>
        204:TransposedConvWinograd3x3MultipassWrW<1-1-7-3>
        205:TransposedConvWinograd3x3MultipassWrW<7-2-1-1>
        206:TransposedConvWinograd3x3MultipassWrW<7-3-1-1>
        207:TransposedConvWinograd3x3MultipassWrW<5-3>
        208:TransposedConvWinograd3x3MultipassWrW<5-4> 209:TransposedConvBinWinoRxS<2-3>
        210:TransposedConvBinWinoRxS<3-2> 211:TransposedConvMPBidirectWinograd_xdlops<2-3>
        212:TransposedConvMPBidirectWinograd_xdlops<3-3>
        213:TransposedConvMPBidirectWinograd_xdlops<4-3>
        214:TransposedConvMPBidirectWinograd_xdlops<5-3>
        215:TransposedConvMPBidirectWinograd_xdlops<6-3>
    """,
    "ImplicitGEMM": """
        26:ConvHipImplicitGemmV4R1Fwd 31:ConvHipImplicitGemmV4R1WrW 54:ConvHipImplicitGemmV4R4Fwd
        55:ConvHipImplicitGemmBwdDataV1R1 56:ConvHipImplicitGemmBwdDataV4R1
        57:ConvHipImplicitGemmBwdDataV1R1Xdlops 60:ConvHipImplicitGemmBwdDataV4R1Xdlops
        61:ConvHipImplicitGemmV4R4WrW 62:ConvAsmImplicitGemmV4R1DynamicFwd
        63:ConvAsmImplicitGemmV4R1DynamicFwd_1x1 64:ConvHipImplicitGemmForwardV4R4Xdlops
        65:ConvAsmImplicitGemmV4R1DynamicBwd 66:ConvAsmImplicitGemmV4R1DynamicWrw
        72:ConvAsmImplicitGemmGTCDynamicWrwXdlops 73:ConvHipImplicitGemmWrwV4R4Xdlops
        74:ConvAsmImplicitGemmGTCDynamicFwdXdlops 80:ConvHipImplicitGemmForwardV4R5Xdlops
        81:ConvHipImplicitGemmForwardV4R4Xdlops_Padded_Gemm
        82:ConvAsmImplicitGemmGTCDynamicBwdXdlops 83:ConvHipImplicitGemmWrwV4R4Xdlops_Padded_Gemm
        98:ConvMlirIgemmFwd 99:ConvMlirIgemmBwd 100:ConvMlirIgemmWrW 103:ConvMlirIgemmFwdXdlops
        104:ConvMlirIgemmBwdXdlops 105:ConvMlirIgemmWrWXdlops
        107:ConvAsmImplicitGemmGTCDynamicFwdXdlopsNHWC
        108:ConvAsmImplicitGemmGTCDynamicBwdXdlopsNHWC
        110:ConvAsmImplicitGemmGTCDynamicWrwXdlopsNHWC 114:ConvCkIgemmFwdV6r1DlopsNchw
        127:ConvAsmImplicitGemmGTCDynamicFwdDlopsNCHWC 128:ConvHipImplicitGemmFwdXdlops
        129:ConvHipImplicitGemmBwdXdlops 137:ConvHipImplicitGemmGroupFwdXdlops
        138:ConvHipImplicitGemm3DGroupFwdXdlops 140:ConvHipImplicitGemm3DGroupWrwXdlops
        141:ConvHipImplicitGemm3DGroupBwdXdlops 149:ConvHipImplicitGemmF16F8F16FwdXdlops
        150:ConvHipImplicitGemmF16F8F16BwdXdlops 151:ConvHipImplicitGemmF16F8F16WrwXdlops
        155:ConvHipImplicitGemmGroupBwdXdlops 156:ConvHipImplicitGemmGroupWrwXdlops
    """,
    "FFT": """
        34:fft
    """,
    "GEMM": """
        88:GemmFwd1x1_0_1 89:GemmFwd1x1_0_1_int8 90:GemmFwd1x1_0_2 91:GemmFwdRest
        95:GemmBwd1x1_stride2 96:GemmBwd1x1_stride1 97:GemmBwdRest 101:GemmWrw1x1_stride1
        102:GemmWrwUniversal
    """,
}
_SOLVERS = [(*x.split(":"), kind) for kind, text in _BY_ALGORITHM.items() for x in text.split()]
_NAMES = {int(number): name for number, name, _ in _SOLVERS}
ALGORITHMS = {name: algorithm for _, name, algorithm in _SOLVERS}
_LATER_NAMES = {
    "ConvOclDirectFwd11x11": "ConvHipDirectFwd11x11",
    "ConvOclBwdWrW53": "ConvHipBwdWrW53",
}
"""Those that were ported to HIP. Our records keep the first name, so that runs stay comparable."""
_OTHER_NAMES = {f"solver_{number}": name for number, name in _NAMES.items()} | {
    later: first for first, later in _LATER_NAMES.items()
}


def usual_name(name: str) -> str:
    """Runs and sweeps can have a solver as `solver_ID`, from before it was in the table."""
    return _OTHER_NAMES.get(name, name)


def database_names(name: str) -> list[str]:
    return [name, _LATER_NAMES[name]] if name in _LATER_NAMES else [name]


def solver_name(number: int) -> str:
    return _NAMES.get(number, f"solver_{number}")
