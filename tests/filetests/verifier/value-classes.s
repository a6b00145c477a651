; A field of a scalarized result is passed on.
method c2 ()V value-classes
    call ()LPair; {} scalarized
    mov rbp, rdi
    call ()V {rbp=Oop}  ; unproved: call-signature
    mov rsi, rbp
    call (Ljava/lang/Object;)V {}
    return

method c2 ()V value-classes
    call ()LPair; {} scalarized
    mov rbp, rdi
    call ()V {}  ; error: missing-oop rbp
    mov rsi, rbp
    call (Ljava/lang/Object;)V {}
    return

; Clearing the tag of a scalarized result leaves its buffer.
method c2 ()Ljava/lang/Object; value-classes
    call ()LPair; {} scalarized
    mov r10, rax
    and r10, 1
    sub r10, 1
    and rax, r10
    mov rbp, rax
    call ()V {rbp=Oop}  ; unproved: value-object
    mov rax, rbp
    return

method c2 ()Ljava/lang/Object; value-classes
    call ()LPair; {} scalarized
    mov r10, rax
    and r10, 1
    sub r10, 1
    and rax, r10
    mov rbp, rax
    call ()V {}  ; error: missing-oop rbp
    mov rax, rbp
    return

; The reference in a flat field is extracted before the safepoint. Its null marker may come later.
method c2 (Ljava/lang/Object;)I value-classes
    mov rbp, [rsi+0x10]
    mov r8d, ebp
    mov [rsp], r8d
    call ()V {[0]=NarrowOop}  ; unproved: field-layout
    shr rbp, 0x20
    mov r8d, [rsp]
    mov eax, [r12+r8*8+0xc]
    add eax, ebp
    return

; The payload crosses the safepoint with the reference in it.
method c2 (Ljava/lang/Object;)I value-classes
    mov rbp, [rsi+0x10]
    call ()V {}  ; error: missing-oop rbp
    mov r8d, ebp
    mov eax, [r12+r8*8+0xc]
    return
